// Safepoint's own ids go on the wire, since every server takes them. But a few models rely on those that they wrote.
// Some servers refuse ids that are empty, repeated, or not nine letters and digits. OpenRouter's `reasoning_details` name
// the provider's ids.
import type { Message, ToolCall } from "../../actors/index.ts";
import { asText } from "../shared/json.ts";
import { legalCall } from "../shared/legal-call.ts";
import type { Settings } from "./options.ts";

/** Kimi reads a call's name from its id, and goes silent on any other form. */
export const KIMI_ID = /^\s*functions\.[^:]+:\d+$/;

/** Makes the function that gives the id on the wire of each call that does not go under our own. */
export function idWriter({ origin, model }: Settings): (messages: readonly Message[]) => Map<string, string> {
  const ownId = ({ native }: ToolCall): string => (native?.origin === origin ? asText(native.fields.id) : "");
  const isKimi = /kimi/i.test(model);

  return (messages) => {
    const calls: ToolCall[] = [];
    for (const message of messages) if (message.role === "assistant") calls.push(...message.calls);
    const named = calls.filter(ownId);
    // Its own numbers may start again in each reply, and another model's calls have none.
    if (isKimi || named.some((call) => KIMI_ID.test(ownId(call))))
      return new Map(calls.map((call, index) => [call.id, `functions.${legalCall(call).name}:${index}`]));
    // An id that repeats stays with the call that had it first.
    const firsts = new Map(named.reverse().map((call) => [ownId(call), call.id]));
    return new Map([...firsts].map(([theirs, ours]) => [ours, theirs]));
  };
}
