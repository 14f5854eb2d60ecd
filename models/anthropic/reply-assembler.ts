import type { ModelCall, ModelReply, ModelRequest, Usage } from "../../actors/index.ts";
import { Failure } from "../shared/failure.ts";
import { isTruncated } from "../shared/finish-reason.ts";
import { asNumber, asObject, asText, type JsonObject } from "../shared/json.ts";
import { streamedFailure } from "../shared/server-errors.ts";
import { usageFrom } from "../shared/usage.ts";
import { type Part, type Place, withLayout } from "./layout.ts";
import { asWaitTasks } from "./wait-tool.ts";

interface Block {
  /** As its first event gave it. */
  head: JsonObject;
  /** Its text, its thinking, or the JSON of its input. */
  content: string;
  /** Where its text starts in the reply's. */
  start: number;
  signature: string;
  stopped: boolean;
}

/** Builds one reply from the events of a stream. */
export class ReplyAssembler {
  readonly #request: ModelRequest;
  readonly #blocks = new Map<unknown, Block>();
  readonly #written = { text: "", thinking: "" };
  /** The type of the last block that had content. */
  #previous: unknown;
  #counts: JsonObject = {};
  #stopReason = "";
  #ended = false;

  constructor(request: ModelRequest) {
    this.#request = request;
  }

  /** Says whether this event was the last. */
  add(event: JsonObject): boolean {
    const block = this.#blocks.get(event.index);
    switch (event.type) {
      case "error":
        throw streamedFailure(event);
      case "message_start":
        // The output has not begun, so its count here would understate a call that is stopped.
        this.#count({ ...asObject(asObject(event.message)?.usage), output_tokens: null });
        break;
      case "content_block_start": {
        const head = asObject(event.content_block) ?? {};
        const opened = { head, content: "", start: 0, signature: "", stopped: false };
        this.#blocks.set(event.index, opened);
        this.#extend(opened, head);
        break;
      }
      case "content_block_delta":
        if (!block) throw new Failure("cut", { detail: "a block has no start" });
        this.#extend(block, asObject(event.delta) ?? {});
        break;
      case "content_block_stop":
        if (block) block.stopped = true;
        break;
      case "message_delta":
        this.#stopReason = asText(asObject(event.delta)?.stop_reason) || this.#stopReason;
        this.#count(asObject(event.usage) ?? {});
        break;
      case "message_stop":
        this.#ended = true;
    }
    return this.#ended;
  }

  finish({ asyncTools, ...place }: Place & { asyncTools: boolean }): ModelReply {
    if (!this.#ended) throw new Failure("cut", { detail: "no message_stop came" });
    const truncated = isTruncated(this.#stopReason);
    const blocks = [...this.#blocks.values()];
    if (!truncated && blocks.some(({ stopped }) => !stopped))
      throw new Failure("cut", { detail: "a block has no end" });
    const calls = blocks
      .filter(({ head }) => head.type === "tool_use")
      .map((block) => callOf(block, !(truncated && block === blocks.at(-1))))
      .map((call) => (asyncTools ? asWaitTasks(call, place.origin) : call));
    const { text, thinking: reasoning } = this.#written;
    const usage = usageFrom(this.#usage() as Usage);
    const reply = {
      text,
      calls,
      ...(reasoning && { reasoning }),
      ...(truncated && { truncated }),
      ...(usage && { usage }),
    };
    return withLayout(reply, blocks.flatMap(partOf), place);
  }

  #extend(block: Block, delta: JsonObject): void {
    const { type } = block.head;
    const piece = asText(delta.text ?? delta.thinking ?? delta.partial_json);
    block.signature += asText(delta.signature);
    if (!piece) return;
    if (type === "text" || type === "thinking") {
      // Text blocks that touch are one passage, split at its citations.
      const isNewPassage =
        !block.content && this.#written[type] && (type === "thinking" || this.#previous !== type);
      const said = isNewPassage ? `\n\n${piece}` : piece;
      this.#written[type] += said;
      if (!block.content) block.start = this.#written[type].length - piece.length;
      if (type === "text") this.#request.onText(said);
      else this.#request.onReasoning?.(said);
    }
    block.content += piece;
    this.#previous = type;
  }

  /** Counts are totals so far, and a null leaves the earlier one standing. */
  #count(usage: JsonObject): void {
    const given = Object.entries(usage).filter(([, count]) => count !== null);
    this.#counts = { ...this.#counts, ...Object.fromEntries(given) };
    this.#request.onUsage?.(this.#usage());
  }

  #usage(): Partial<Usage> {
    const counts = this.#counts;
    const uncached = asNumber(counts.input_tokens);
    const cachedTokens = asNumber(counts.cache_read_input_tokens);
    const cacheWriteTokens = asNumber(counts.cache_creation_input_tokens);
    const usage = {
      inputTokens:
        uncached === undefined ? undefined : uncached + (cachedTokens ?? 0) + (cacheWriteTokens ?? 0),
      outputTokens: asNumber(counts.output_tokens),
      cachedTokens,
      cacheWriteTokens,
      reasoningTokens: asNumber(asObject(counts.output_tokens_details)?.thinking_tokens),
    };
    return Object.fromEntries(Object.entries(usage).filter(([, count]) => count !== undefined));
  }
}

/** A call with no input streams no JSON. Nor does one that was cut off before its input, which must not parse. */
function callOf({ head, content }: Block, isWhole: boolean): ModelCall {
  return {
    name: asText(head.name),
    arguments: content || (isWhole ? JSON.stringify(head.input ?? {}) : "{"),
  };
}

/** Thinking that was cut off has no signature, and cannot go back. */
function partOf({ head: { type, id, data }, content, start, signature }: Block): Part | [] {
  if (type === "text") return { type, start, end: start + content.length };
  if (type === "tool_use") return { type, id: asText(id) };
  if (type === "redacted_thinking") return { type, data: asText(data) };
  return type === "thinking" && signature ? { type, thinking: content, signature } : [];
}
