import type { ModelReply, ModelRequest, Usage } from "../../actors/index.ts";
import type { Json } from "../../base/json.ts";
import { Failure } from "../shared/failure.ts";
import { isTruncated } from "../shared/finish-reason.ts";
import { asNumber, asObject, asText, type JsonObject } from "../shared/json.ts";
import { streamedFailure } from "../shared/server-errors.ts";
import { usageFrom } from "../shared/usage.ts";
import { CallAssembler } from "./call-assembler.ts";
import type { Settings } from "./options.ts";
import { addDetails, type Detail } from "./reasoning-details.ts";

type Listener = Pick<ModelRequest, "onText" | "onReasoning" | "onUsage">;

/** Puts one reply together from its chunks. Throws a `Failure` if they report one, or stop short. */
export class ReplyAssembler {
  readonly #listener: Listener;
  readonly #calls = new CallAssembler();
  #text = "";
  #reasoning = "";
  /** Only these two kinds of reasoning go back: the servers that use other fields refuse it. */
  #reasoningContent: string | undefined;
  readonly #details: Detail[] = [];
  readonly #finishes = new Set<string>();
  #usage: Usage | undefined;
  /** Some servers count on every chunk, so usage marks the end only if no output came with or after it. */
  #usageCameLast = false;

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  add(chunk: JsonObject): void {
    const choice = Array.isArray(chunk.choices) ? asObject(chunk.choices[0]) : undefined;
    const error =
      chunk.error || choice?.error || ((chunk.object === "error" || chunk.type === "error") && chunk);
    if (error) throw streamedFailure(error);

    const usage = usageOf(asObject(chunk.usage ?? choice?.usage ?? asObject(chunk.x_groq)?.usage));
    if (usage) {
      this.#usage = usage;
      this.#listener.onUsage?.(usage);
      this.#usageCameLast = usage.outputTokens > 0;
    }
    const delta = asObject(choice?.delta);
    if (delta) this.#addDelta(delta);
    // It is judged at the end, since the usage and the cause of an error may follow it.
    if (choice?.finish_reason) this.#finishes.add(asText(choice.finish_reason));
    // OpenRouter says "stop" or "error" to whatever it has no word for.
    const native = asText(choice?.native_finish_reason);
    if (native && /malformed/i.test(native)) isTruncated(native);
  }

  /** `done` says that the stream ended with `[DONE]`. */
  finish({ origin, allowMissingFinish }: Settings, done: boolean): ModelReply {
    if (!(this.#finishes.size > 0 || this.#usageCameLast || (done && this.#usage) || allowMissingFinish)) {
      throw new Failure("unfinished");
    }
    const truncated = [...this.#finishes].map(isTruncated).includes(true);
    const keepsIds = this.#details.length > 0;
    const reply: ModelReply = {
      text: this.#text,
      calls: this.#calls.finish(origin, { truncated, keepsIds }),
    };
    if (truncated) reply.truncated = true;
    if (this.#usage) reply.usage = this.#usage;
    if (this.#reasoning) reply.reasoning = this.#reasoning;
    const fields = {
      ...(this.#reasoningContent !== undefined && { reasoning_content: this.#reasoningContent }),
      ...(keepsIds && { reasoning_details: this.#details }),
    };
    if (Object.keys(fields).length > 0) reply.native = { origin, fields };
    return reply;
  }

  #addDelta(delta: JsonObject): void {
    const { content, refusal, reasoning, reasoning_content, reasoning_details, tool_calls } = delta;
    if (typeof reasoning_content === "string") {
      this.#reasoningContent = (this.#reasoningContent ?? "") + reasoning_content;
    }
    const detailed = addDetails(this.#details, reasoning_details);
    const thought = asText(reasoning_content) || asText(reasoning) || detailed || thinkingOf(content);
    const text = textOf(content) + asText(refusal);
    const calls = Array.isArray(tool_calls) && tool_calls.length > 0 ? tool_calls : undefined;
    if (thought || text || calls) this.#usageCameLast = false;

    this.#reasoning += thought;
    this.#text += text;
    if (thought) this.#listener.onReasoning?.(thought);
    if (text) this.#listener.onText(text);
    if (calls) for (const call of calls) this.#calls.add(asObject(call) ?? {});
  }
}

function textOf(content: Json | undefined): string {
  if (!Array.isArray(content)) return asText(content);
  return content.map((part) => asText(asObject(part)?.text)).join("");
}

function thinkingOf(content: Json | undefined): string {
  return Array.isArray(content) ? content.map((part) => textOf(asObject(part)?.thinking)).join("") : "";
}

function usageOf(usage: JsonObject | undefined): Usage | undefined {
  if (!usage) return undefined;
  const input = asObject(usage.prompt_tokens_details);
  const completion = asNumber(usage.completion_tokens);
  // xAI and Gemini count reasoning in the total, but not in the completion.
  const beyondInput = (asNumber(usage.total_tokens) ?? 0) - (asNumber(usage.prompt_tokens) ?? 0);
  return usageFrom({
    inputTokens: usage.prompt_tokens,
    outputTokens: completion === undefined ? undefined : Math.max(completion, beyondInput),
    cachedTokens: input?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens,
    cacheWriteTokens: input?.cache_write_tokens ?? usage.cache_creation_input_tokens,
    reasoningTokens: asObject(usage.completion_tokens_details)?.reasoning_tokens ?? usage.reasoning_tokens,
  });
}
