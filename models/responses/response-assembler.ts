import type { ModelReply, ModelRequest, Usage } from "../../actors/index.ts";
import { Failure } from "../shared/failure.ts";
import { isTruncated } from "../shared/finish-reason.ts";
import { asNumber, asObject, asText, type JsonObject } from "../shared/json.ts";
import { streamedFailure } from "../shared/server-errors.ts";
import { usageFrom } from "../shared/usage.ts";
import { type Layout, SEPARATOR } from "./layout.ts";
import { callOf, type Output, partsOf, textOf } from "./output-items.ts";

type Listener = Pick<ModelRequest, "onText" | "onReasoning" | "onUsage">;

/** The type of item that each kind of delta adds to. */
const DELTAS = new Map([
  ["response.output_text.delta", "message"],
  ["response.refusal.delta", "message"],
  ["response.reasoning_summary_text.delta", "reasoning"],
  ["response.reasoning_text.delta", "reasoning"],
  ["response.function_call_arguments.delta", "function_call"],
]);

/** Puts one response together from its events. Throws a `Failure` if they report one, or stop short. */
export class ResponseAssembler {
  /** Empty until the server has created the response. */
  id = "";
  #usage: Usage | undefined;
  #listener: Listener | undefined;
  readonly #outputs = new Map<number, Output>();
  /** `completed`, or why it is not. */
  #ending: string | undefined;
  /** What the steered response before this one wrote, and how many messages came in between. */
  #earlier: { outputs: Output[]; messages: number } | undefined;
  #hasText = false;
  #thoughtPlace: string | undefined;

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  get ended(): boolean {
    return this.#ending !== undefined;
  }

  get hasText(): boolean {
    return this.#hasText;
  }

  get hasCalls(): boolean {
    return this.#inOrder().some(({ item }) => item.type === "function_call");
  }

  mute(): void {
    this.#listener = undefined;
  }

  /** The model goes on from this response's text, so the successor's reply keeps it, and streams it again. */
  successor(listener: Listener, messages: number): ResponseAssembler {
    const next = new ResponseAssembler(listener);
    next.#earlier = { outputs: this.#inOrder(), messages };
    const text = textsOf(next.#earlier.outputs, "message");
    next.#hasText = text !== "";
    if (text) listener.onText(text);
    return next;
  }

  /** Returns whether the response has ended. */
  add(event: JsonObject): boolean {
    const type = asText(event.type);
    const index = asNumber(event.output_index) ?? Math.max(this.#outputs.size - 1, 0);
    const itemType = DELTAS.get(type);
    if (itemType) this.#addDelta(this.#at(index, { type: itemType }), event);
    else if (type === "response.output_item.added")
      this.#at(asNumber(event.output_index) ?? this.#outputs.size, asObject(event.item) ?? {});
    else if (type === "response.output_item.done") this.#close(index, asObject(event.item) ?? {});
    else if (type === "response.created") this.id = asText(asObject(event.response)?.id);
    else if (type === "response.completed" || type === "response.incomplete")
      this.#end(type, asObject(event.response) ?? {});
    else if (type === "response.failed")
      throw failureOf(asObject(asObject(event.response)?.error) ?? { message: "no reason given" });
    else if (type === "error" || event.error)
      throw failureOf(asObject(event.error) ?? event, asNumber(event.status));
    return this.ended;
  }

  finish(origin: string): ModelReply {
    if (!this.ended || this.#ending === "steered")
      throw new Failure("cut", { detail: "the response did not end" });
    const { outputs: earlier = [], messages = 0 } = this.#earlier ?? {};
    const truncated = isTruncated(this.#ending ?? "");
    const own = this.#inOrder();
    const all = [...earlier, ...own];
    const before = partsOf(earlier);
    const layout: Layout = {
      parts: [...before, ...partsOf(own)],
      ...(before.length > 0 && { steered: { parts: before.length, messages } }),
    };
    const reasoning = textsOf(all, "reasoning");
    return {
      text: textsOf(all, "message"),
      calls: own
        .filter(({ item }) => item.type === "function_call")
        .map((call) => callOf(call, origin, truncated)),
      native: { origin, fields: layout },
      ...(reasoning && { reasoning }),
      ...(truncated && { truncated }),
      ...(this.#usage && { usage: this.#usage }),
    };
  }

  #inOrder(): Output[] {
    return [...this.#outputs].sort(([a], [b]) => a - b).map(([, output]) => output);
  }

  #at(index: number, item: JsonObject): Output {
    const output = this.#outputs.get(index) ?? { item, text: "", done: false };
    this.#outputs.set(index, output);
    return output;
  }

  #addDelta(output: Output, event: JsonObject): void {
    let text = asText(event.delta);
    if (!text) return;
    const opens = output.text === "";
    if (output.item.type === "reasoning") {
      const place = `${event.output_index}/${event.summary_index}/${event.content_index}`;
      const gap = (this.#thoughtPlace ?? place) === place ? "" : SEPARATOR;
      this.#thoughtPlace = place;
      output.text += opens ? text : gap + text;
      this.#listener?.onReasoning?.(gap + text);
      return;
    }
    output.text += text;
    if (output.item.type !== "message") return;
    if (opens && this.#hasText) text = SEPARATOR + text;
    this.#hasText = true;
    this.#listener?.onText(text);
  }

  #close(index: number, item: JsonObject): void {
    const output = this.#at(index, item);
    const text = textOf(item) || output.text;
    // Some servers send an item whole, with no deltas.
    if (!output.text) this.#addDelta(output, { delta: text, output_index: index });
    Object.assign(output, { item, text, done: true });
  }

  #end(type: string, response: JsonObject): void {
    const status = asText(response.status) || "completed";
    this.#usage = usageOf(response);
    if (this.#usage) this.#listener?.onUsage?.(this.#usage);
    if (asObject(response.error)) throw failureOf(asObject(response.error) ?? {});
    const items = Array.isArray(response.output) ? response.output.map((item) => asObject(item) ?? {}) : [];
    if (this.#outputs.size === 0) for (const [index, item] of items.entries()) this.#close(index, item);
    // By id, since a list that leaves out an item would shift the rest, and so repeat a call.
    for (const [index, { item, done }] of this.#outputs) {
      const final = !done && item.id && items.find(({ id }) => id === item.id);
      if (final) this.#close(index, final);
    }
    const reason = asText(asObject(response.incomplete_details)?.reason);
    this.#ending = reason || (type === "response.completed" ? status : "incomplete");
  }
}

function textsOf(outputs: readonly Output[], type: string): string {
  return outputs.flatMap(({ item, text }) => (item.type === type && text ? text : [])).join(SEPARATOR);
}

function usageOf(response: JsonObject): Usage | undefined {
  const usage = asObject(response.usage);
  const input = asObject(usage?.input_tokens_details);
  return usageFrom({
    inputTokens: usage?.input_tokens,
    outputTokens: usage?.output_tokens,
    cachedTokens: input?.cached_tokens,
    cacheWriteTokens: input?.cache_write_tokens,
    reasoningTokens: asObject(usage?.output_tokens_details)?.reasoning_tokens,
  });
}

/** These codes come with no status, and another attempt would fail in the same way. */
const REFUSED = /invalid|image|policy|mismatch|not_found/;

function failureOf(error: JsonObject, status?: number): Failure {
  const { kind, message, waitMs } = streamedFailure(
    error,
    status ?? (REFUSED.test(asText(error.code)) ? 400 : undefined),
  );
  // Over a WebSocket, a refusal has the status and the headers that HTTP would have had. Headers tell the caller that
  // nothing was streamed, so a failure in the middle of a response gets none, unless they ask for a wait.
  const waits = Object.entries(asObject(error.headers) ?? {})
    .filter(([name]) => /^retry-after(-ms)?$/i.test(name))
    .map(([name, value]) => [name, asText(value)]);
  const headers = status !== undefined || waits.length > 0 ? new Headers(waits) : undefined;
  return new Failure(kind, { detail: message, headers, waitMs });
}
