import type { ModelCall, ModelReply, ModelRequest, Usage } from "../../actors/index.ts";
import { Failure } from "../shared/failure.ts";
import { isTruncated } from "../shared/finish-reason.ts";
import { usageFrom } from "../shared/usage.ts";
import { partFailure } from "./errors.ts";
import type { FinishReason, ProviderFields, StreamPart } from "./language-model.ts";
import type { Provenance, StoredPart } from "./prompt.ts";

interface Block {
  type: StoredPart["type"];
  id: string;
  /** Of a call, its arguments, once they are complete. */
  text: string;
  /** The tool that a call names. */
  name?: string;
  isComplete?: boolean;
  metadata?: ProviderFields;
}

type Listener = Pick<ModelRequest, "onText" | "onReasoning" | "onUsage" | "onChunk">;

/** Puts one reply together from the stream's parts. Throws a `Failure` if they report one, or stop short. */
export class ReplyAssembler {
  readonly #listener: Listener;
  readonly #blocks: Block[] = [];
  #reasoning = "";
  #usage: Usage | undefined;
  #finish: FinishReason | undefined;

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  add(part: StreamPart): void {
    // A gateway goes on sending pings for a model that has hung.
    if (part.type === "ping") return;
    this.#listener.onChunk?.();
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end": {
        const { delta = "" } = part;
        this.#blockFor("text", part.id, part).text += delta;
        if (delta) this.#listener.onText(delta);
        break;
      }
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const block = this.#blockFor("reasoning", part.id, part);
        if (!part.delta) break;
        const piece = this.#reasoning && !block.text ? `\n\n${part.delta}` : part.delta;
        block.text += part.delta;
        this.#reasoning += piece;
        this.#listener.onReasoning?.(piece);
        break;
      }
      case "tool-input-start":
        if (!part.providerExecuted) this.#blockFor("call", part.id, part).name = part.toolName;
        break;
      case "tool-call": {
        const block = this.#blockFor("call", part.toolCallId, part);
        if (part.providerExecuted) this.#blocks.splice(this.#blocks.indexOf(block), 1);
        else Object.assign(block, { name: part.toolName, text: part.input, isComplete: true });
        break;
      }
      case "finish": {
        const { inputTokens, outputTokens } = part.usage ?? {};
        this.#finish = part.finishReason;
        this.#usage = usageFrom({
          inputTokens: inputTokens?.total,
          outputTokens: outputTokens?.total,
          cachedTokens: inputTokens?.cacheRead,
          cacheWriteTokens: inputTokens?.cacheWrite,
          reasoningTokens: outputTokens?.reasoning,
        });
        if (this.#usage) this.#listener.onUsage?.(this.#usage);
        break;
      }
      case "error":
        throw partFailure(part.error);
    }
  }

  finish({ origin, prefix }: Provenance): ModelReply {
    const truncated = ranOut(this.#finish);
    const of = (wanted: Block["type"]): Block[] => this.#blocks.filter(({ type }) => type === wanted);
    const calls = of("call").map((block): ModelCall => {
      const { name = "", text, isComplete, metadata } = block;
      const input = text.trim() || "{}";
      // Cut off before its first argument, a call would pass for one that takes none.
      const isCut = !isComplete || (truncated && input === "{}" && block === this.#blocks.at(-1));
      return {
        name,
        arguments: isCut ? "{" : input,
        ...(metadata && { native: { origin, fields: metadata } }),
      };
    });
    const needsParts = this.#blocks.some(({ type, metadata }) => type === "reasoning" || metadata);
    // Claude's signature holds only while the tools and all that came before it are the same.
    const isBound = of("reasoning").some(({ metadata = {} }) =>
      Object.values(metadata).some(({ signature, redactedData }) => signature || redactedData),
    );
    const fields = { parts: this.#blocks.map(stored), ...(isBound && { prefix: prefix() }) };
    return {
      text: of("text").reduce((all, { text }) => all + text, ""),
      calls,
      ...(this.#reasoning && { reasoning: this.#reasoning }),
      ...(truncated && { truncated }),
      ...(this.#usage && { usage: this.#usage }),
      ...(needsParts && { native: { origin, fields } }),
    };
  }

  /** Finds or starts the part's block, and adds the part's metadata to it. A provider may use an id again. */
  #blockFor(type: Block["type"], id: string, part: StreamPart): Block {
    let block = this.#blocks.findLast((each) => each.type === type && each.id === id && !each.isComplete);
    if (!block || part.type.endsWith("-start")) {
      block = { type, id, text: "" };
      this.#blocks.push(block);
    }
    if (!part.providerMetadata) return block;
    // The journal takes only JSON, and metadata may hold `undefined`.
    const metadata: ProviderFields = JSON.parse(JSON.stringify(part.providerMetadata));
    for (const [provider, fields] of Object.entries(metadata))
      block.metadata = { ...block.metadata, [provider]: { ...block.metadata?.[provider], ...fields } };
    return block;
  }
}

const stored = ({ type, text, metadata }: Block): StoredPart =>
  type === "call"
    ? { type }
    : {
        ...(type === "text" ? { type, length: text.length } : { type, text }),
        ...(metadata && { metadata }),
      };

/**
 * Says whether the reply ran into the output limit, and throws if it is not whole for another reason. The unified
 * reason is not enough: it is `length` for Claude's overflow, and `tool-calls` for any end of OpenAI's after a call.
 */
function ranOut({ unified, raw }: FinishReason = { unified: "other" }): boolean {
  const facts = { detail: `finish reason "${raw ?? unified}"` };
  if (unified === "content-filter") throw new Failure("filtered", facts);
  if (unified === "length" && !/context/i.test(raw ?? "")) return true;
  if (!raw && (unified === "other" || unified === "interrupted"))
    throw new Failure("cut", { detail: "no finish reason" });
  const truncated = isTruncated(raw || unified);
  if (!["stop", "tool-calls", "other"].includes(unified)) throw new Failure("oddFinish", facts);
  return truncated;
}
