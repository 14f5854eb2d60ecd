import { randomBytes } from "node:crypto";
import type { Model, ModelReply, ModelRequest } from "../../actors/model.ts";
import { systemClock } from "../../base/clock.ts";
import type { Usage } from "../../machines/message.ts";
import { roughTokens } from "../serving.ts";
import { checkProvenance, itemId, seal } from "./provenance.ts";
import type { Body, Item } from "./schema.ts";
import { transcriptOf } from "./transcript.ts";

/** Where a response's events go. */
export interface Outlet {
  send(event: { type: string; [field: string]: unknown }): void;
  /** Cuts the connection, as what has been streamed cannot be taken back. */
  cut(): void;
}

/** One response: a call to the served model, written as events. As with a reasoning model, its first item is reasoning. */
export class Generation {
  readonly #key = randomBytes(8).toString("hex");
  readonly id = `resp_${this.#key}`;
  readonly body: Body;
  /** The items that are done. */
  readonly output: Item[] = [];
  readonly #outlet: Outlet;
  readonly #prompt: Pick<ModelRequest, "instructions" | "messages" | "tools">;
  readonly #controller = new AbortController();
  #reasoning = "";
  #text = "";
  #begun = false;

  /** Throws `model_rejected` if the API would refuse the body. */
  constructor(body: Body, outlet: Outlet) {
    checkProvenance(body);
    const tools = body.tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
    this.#prompt = { instructions: body.instructions, messages: transcriptOf(body.input), tools };
    this.body = body;
    this.#outlet = outlet;
  }

  /** Rejects with the model's error. Once it has been stopped, it sends nothing more. */
  async run(model: Model): Promise<void> {
    const { signal } = this.#controller;
    try {
      const reply = await model.generate({
        ...this.#prompt,
        purpose: "turn",
        signal,
        clock: systemClock,
        maxTokens: this.body.max_output_tokens,
        onText: (text) => signal.aborted || this.#write(text),
        onReasoning: (text) => signal.aborted || this.#think(text),
        onRetry: () => signal.aborted || (this.#text + this.#reasoning && this.#outlet.cut()),
      });
      if (!signal.aborted) this.#end(reply, reply.truncated ? "max_output_tokens" : undefined);
    } catch (thrown) {
      if (!signal.aborted) throw thrown;
    }
  }

  /** Says that the response exists. Otherwise that waits for its first output, so an early error can set a status. */
  begin(): void {
    if (this.#begun) return;
    this.#begun = true;
    this.#outlet.send({
      type: "response.created",
      response: { id: this.id, created_at: 0, model: this.body.model, status: "in_progress", output: [] },
    });
    this.#item("added", 0, { type: "reasoning", id: itemId("rs", this.#key, 0), summary: [] });
  }

  stop(): void {
    this.#controller.abort();
  }

  /** Ends the response with what has been written. */
  steer(): void {
    this.stop();
    this.#end({ text: this.#text, calls: [] }, "steered");
  }

  #think(delta: string): void {
    if (!delta) return;
    this.begin();
    const place = { item_id: itemId("rs", this.#key, 0), output_index: 0, summary_index: 0 };
    const part = { type: "summary_text", text: "" };
    if (!this.#reasoning)
      this.#outlet.send({ type: "response.reasoning_summary_part.added", ...place, part });
    this.#reasoning += delta;
    this.#outlet.send({ type: "response.reasoning_summary_text.delta", ...place, delta });
  }

  #write(delta: string): void {
    if (!delta) return;
    this.begin();
    const place = { item_id: itemId("msg", this.#key, 1), output_index: 1, content_index: 0 };
    if (!this.#text) {
      const message = this.#message();
      this.#item("added", 1, { ...message, status: "in_progress", content: [] });
      this.#outlet.send({ type: "response.content_part.added", ...place, part: message.content[0] });
    }
    this.#text += delta;
    this.#outlet.send({ type: "response.output_text.delta", ...place, delta });
  }

  #end(reply: ModelReply, reason: string | undefined): void {
    this.begin();
    this.#think(reply.reasoning?.slice(this.#reasoning.length) ?? "");
    this.#write(reply.text.slice(this.#text.length));
    const id = itemId("rs", this.#key, 0);
    const summary = this.#reasoning ? [{ type: "summary_text" as const, text: this.#reasoning }] : [];
    this.#done({ type: "reasoning", id, summary, encrypted_content: seal(this.body.model, id, summary) });
    if (this.#text) this.#done(this.#message());
    for (const call of reply.calls) this.#call(call, !!reason && call === reply.calls.at(-1));

    const written = { ...reply, reasoning: this.#reasoning };
    const usage = reply.usage ?? {
      inputTokens: roughTokens(this.#prompt),
      outputTokens: roughTokens(written),
    };
    const status = reason ? "incomplete" : "completed";
    const incomplete_details = reason ? { reason } : null;
    this.#outlet.send({
      type: `response.${status}`,
      response: { id: this.id, status, incomplete_details, output: this.output, usage: wireUsage(usage) },
    });
  }

  #message(): Extract<Item, { role: "assistant" }> {
    const content = [{ type: "output_text" as const, text: this.#text, annotations: [] }];
    return {
      type: "message",
      id: itemId("msg", this.#key, 1),
      role: "assistant",
      status: "completed",
      content,
    };
  }

  #call({ name, arguments: text }: ModelReply["calls"][number], cutShort: boolean): void {
    const index = this.output.length;
    const async = this.body.tools.some((tool) => tool.name === name && tool.async);
    const id = itemId(async ? "afc" : "fc", this.#key, index);
    // These call ids repeat in each response, so a client that replays them is refused.
    const head = {
      type: "function_call",
      id,
      call_id: `call_${index}`,
      name,
      ...(async && { async }),
    } as const;
    this.#item("added", index, { ...head, status: "in_progress", arguments: "" });
    for (const delta of text.match(/.{1,16}/gsu) ?? []) {
      this.#outlet.send({
        type: "response.function_call_arguments.delta",
        item_id: id,
        output_index: index,
        delta,
      });
    }
    this.#done({ ...head, status: cutShort ? "incomplete" : "completed", arguments: text });
  }

  #done(item: Item): void {
    this.#item("done", this.output.push(item) - 1, item);
  }

  #item(stage: "added" | "done", output_index: number, item: Item): void {
    this.#outlet.send({ type: `response.output_item.${stage}`, output_index, item });
  }
}

function wireUsage({ inputTokens, outputTokens, cachedTokens }: Usage): object {
  return {
    input_tokens: inputTokens,
    output_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
    input_tokens_details: { cached_tokens: cachedTokens },
  };
}
