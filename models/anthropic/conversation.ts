import type { Message, ToolCall } from "../../actors/index.ts";
import { type Json, quoteLongIntegers } from "../../base/json.ts";
import { readDataUrl } from "../data-url.ts";
import type { JsonObject } from "../shared/json.ts";
import { type LateResult, splitLate } from "../shared/late-results.ts";
import { legalCall } from "../shared/legal-call.ts";
import { digest, type Place, partsOf } from "./layout.ts";
import { asWait } from "./wait-tool.ts";

export type WireMessage = { role: "user" | "assistant"; content: JsonObject[] };

/** Turns a transcript into alternating messages of blocks. */
export class Conversation {
  readonly #origin: string;
  /** The tools whose calls may stay open. It is empty without async tools. */
  readonly #asyncNames: ReadonlySet<string>;
  readonly #messages: WireMessage[] = [];
  #prefix: string;
  readonly #calls = new Map<string, { id: string; name: string }>();
  readonly #running = new Set<string>();
  /** The next user message, whose results must come first. One that ends a call replaces one that says it runs. */
  readonly #results = new Map<string, JsonObject>();
  #rest: JsonObject[] = [];

  constructor({ origin, prefix }: Place, asyncNames: readonly string[]) {
    this.#origin = origin;
    this.#prefix = prefix;
    this.#asyncNames = new Set(asyncNames);
  }

  add(message: Message): void {
    if (message.role === "user") {
      const { results, text } = splitLate(message, this.#running);
      for (const result of results) this.#addResult(result);
      this.#rest.push(...textBlocks(text), ...(message.images ?? []).map(imageBlock));
    } else if (message.role === "tool") {
      const name = this.#calls.get(message.callId)?.name ?? "";
      if (message.open && this.#asyncNames.has(name)) this.#running.add(message.callId);
      this.#addResult(message);
    } else if (message.text.trim() || message.calls.length > 0) {
      this.#endUserMessage();
      this.#addReply(message);
    }
  }

  /** The messages, and the digest of the whole prompt. */
  finish(): { messages: WireMessage[]; prefix: string } {
    this.#endUserMessage();
    return { messages: this.#messages, prefix: this.#prefix };
  }

  #addReply(message: Extract<Message, { role: "assistant" }>): void {
    const calls = [...message.calls];
    const content = partsOf(message, { origin: this.#origin, prefix: this.#prefix }).flatMap<JsonObject>(
      (part) => {
        if (part.type === "text") return textBlocks(message.text.slice(part.start, part.end));
        return part.type === "tool_use"
          ? this.#callBlock(calls.shift() as ToolCall, part.id || undefined)
          : part;
      },
    );
    this.#push({ role: "assistant", content });
  }

  #callBlock(call: ToolCall, id = call.id): JsonObject {
    const legal = legalCall(call);
    const wait = this.#asyncNames.size > 0 ? asWait(call, this.#origin) : undefined;
    const { name, input } = wait ?? {
      name: legal.name,
      input: JSON.parse(quoteLongIntegers(legal.arguments), wellFormed),
    };
    this.#calls.set(call.id, { id, name });
    return { type: "tool_use", id, name, input };
  }

  #addResult({ callId, text, isError }: LateResult): void {
    this.#results.set(callId, {
      type: "tool_result",
      tool_use_id: this.#calls.get(callId)?.id ?? callId,
      content: text.trim() ? text.toWellFormed() : "(no output)",
      ...(this.#running.has(callId) ? { status: "running" } : isError && { is_error: true }),
    });
  }

  #endUserMessage(): void {
    const content = [...this.#results.values(), ...this.#rest];
    this.#results.clear();
    this.#rest = [];
    this.#push({ role: "user", content: content.length > 0 ? content : textBlocks("(no text)") });
  }

  #push(message: WireMessage): void {
    this.#messages.push(message);
    this.#prefix = digest(this.#prefix, message);
  }
}

/** The API refuses blank text, and half of a surrogate pair, which clipping can leave. */
export const textBlocks = (text: string): JsonObject[] =>
  text.trim() ? [{ type: "text", text: text.toWellFormed() }] : [];

const wellFormed = (_key: string, value: Json): Json =>
  typeof value === "string" ? value.toWellFormed() : value;

function imageBlock({ url }: { url: string }): JsonObject {
  const inline = readDataUrl(url);
  if (!inline) return { type: "image", source: { type: "url", url } };
  return { type: "image", source: { type: "base64", media_type: inline.mediaType, data: inline.base64 } };
}
