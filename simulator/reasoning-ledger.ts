import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { ModelCall, ModelReply } from "../actors/model.ts";
import { SafepointError } from "../base/error.ts";
import type { Json } from "../base/json.ts";
import type { WireMessage } from "./wire-request.ts";

/** Remembers the reasoning that one model has streamed, to insist that exactly that comes back. */
export class ReasoningLedger {
  /** By what the reply said, as clients replace call ids. The same words can come with other thoughts. */
  readonly #byReply = new Map<string, Set<string | undefined>>();
  readonly #all = new Set<string | undefined>([undefined]);

  record({ text, calls, reasoning }: ModelReply): void {
    const key = fingerprint(text, calls);
    this.#byReply.set(key, (this.#byReply.get(key) ?? new Set()).add(reasoning || undefined));
    this.#all.add(reasoning || undefined);
  }

  /** Throws `model_rejected` for reasoning or a signature that is missing, altered or another model's. */
  check(messages: readonly WireMessage[]): void {
    for (const [index, message] of messages.entries()) {
      if (message.role !== "assistant") continue;
      const { content, reasoning_content: reasoning, tool_calls: calls = [] } = message;
      const key = fingerprint(
        content ?? "",
        calls.map((call) => call.function),
      );
      if (!(this.#byReply.get(key) ?? this.#all).has(reasoning))
        refuse(`messages.${index}.reasoning_content`);
      for (const [position, call] of calls.entries()) {
        if (isDeepStrictEqual(call.extra_content, signature(reasoning, position))) continue;
        refuse(`messages.${index}.tool_calls.${position}.extra_content`);
      }
    }
  }
}

/** A call's `extra_content`. As with Gemini, only the first call after some reasoning has one. */
export function signature(reasoning: string | undefined, position: number): Json | undefined {
  if (!reasoning || position > 0) return undefined;
  return { google: { thought_signature: createHash("sha256").update(reasoning).digest("base64") } };
}

function fingerprint(text: string, calls: readonly ModelCall[]): string {
  return JSON.stringify([text, calls.map((call) => [call.name, call.arguments.replace(/\s/g, "") || "{}"])]);
}

function refuse(path: string): never {
  throw new SafepointError("model_rejected", `${path}: must be sent back just as this model streamed it.`);
}
