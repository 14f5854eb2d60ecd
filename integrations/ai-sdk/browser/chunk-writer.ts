import type { UiChunk, UiMessage, UiPart, UiText, UiTool } from "./protocol.ts";

const keyOf = (part: UiPart): string | undefined =>
  "toolCallId" in part ? part.toolCallId : "id" in part ? part.id : undefined;

/** Turns messages, as they grow, into the chunks from which `useChat` builds one assistant message. */
export class ChunkWriter {
  readonly #sent = new Map<string, UiPart>();
  /** The calls whose cards the client had before this stream. */
  readonly #known: ReadonlySet<string>;
  #isStarted = false;
  #metadata = "";

  /** Give `known` to go on with a message that the client has, up to the last of these calls. */
  constructor(known: Iterable<string> = []) {
    this.#known = new Set(known);
  }

  /** Whether it has sent a part that is no longer there. No chunk can take one back. */
  isAheadOf({ parts }: UiMessage): boolean {
    const keys = new Set(parts.map(keyOf));
    return [...this.#sent.keys()].some((key) => !keys.has(key));
  }

  *write(messages: readonly UiMessage[]): Generator<UiChunk> {
    const [first] = messages;
    const parts = messages.flatMap((message) => message.parts);
    if (!first || (parts.length === 0 && !this.#isStarted)) return;
    if (!this.#isStarted) yield { type: "start", ...(this.#known.size === 0 && { messageId: first.id }) };
    this.#isStarted = true;

    const keys = new Set(parts.map(keyOf));
    for (const [key, part] of this.#sent)
      if (!keys.has(key) && "text" in part) yield* this.#text({ ...part, state: "done" }, part);
    const lastKnown = parts.findLastIndex((part) => this.#known.has(keyOf(part) ?? ""));
    for (const [index, part] of parts.entries()) {
      const key = keyOf(part);
      const before = key === undefined ? undefined : this.#sent.get(key);
      if (key === undefined || part === before || (index < lastKnown && !("toolCallId" in part))) continue;
      if (!before && index > lastKnown && parts[index - 1]?.type === "step-start")
        yield { type: "start-step" };
      if ("toolCallId" in part) yield* this.#tool(part, before as UiTool | undefined);
      else if ("text" in part) yield* this.#text(part, before as UiText | undefined);
      else if ("data" in part && !before) yield { ...part };
      this.#sent.set(key, part);
    }

    const { metadata } = messages.at(-1) ?? first;
    const json = JSON.stringify(metadata);
    if (json !== this.#metadata) yield { type: "message-metadata", messageMetadata: metadata };
    this.#metadata = json;
  }

  *#text(part: UiText, before: UiText | undefined): Generator<UiChunk> {
    const { type, id, text, state } = part;
    if (before?.state === "done") return;
    this.#sent.set(id, part);
    if (!before) yield { type: `${type}-start`, id };
    const delta = text.slice(before?.text.length);
    if (delta) yield { type: `${type}-delta`, id, delta };
    if (state === "done") yield { type: `${type}-end`, id };
  }

  *#tool(part: UiTool, before: UiTool | undefined): Generator<UiChunk> {
    const { toolCallId, input, providerExecuted } = part;
    const isNew = !before && !this.#known.has(toolCallId);
    const toolName = part.type.slice("tool-".length);
    if (isNew) yield { type: "tool-input-available", toolCallId, toolName, input, providerExecuted };
    if (isNew && "approval" in part)
      yield { type: "tool-approval-request", toolCallId, approvalId: toolCallId };
    if (part.state === "output-denied") yield { type: "tool-output-denied", toolCallId };
    if (part.state === "output-available")
      yield { type: "tool-output-available", toolCallId, output: part.output };
    if (part.state === "output-error")
      yield { type: "tool-output-error", toolCallId, errorText: part.errorText };
  }
}
