import { newId } from "../../base/id.ts";
import type { AssistantEntry } from "../../machines/entry.ts";
import type { ToolCall } from "../../machines/message.ts";
import type { ModelCall, ModelReply } from "../model.ts";

/** A model's reply, as the journal will have it. */
export interface Generated {
  message: AssistantEntry;
  /** For each call, why it must not run, if its arguments were unusable. */
  faults: (string | undefined)[];
  outputTokens: number | undefined;
}

export function toGenerated(
  id: string,
  { text, reasoning, calls, truncated, native, usage }: ModelReply,
): Generated {
  const faults = calls.map((call) => faultIn(call, truncated));
  const recorded = calls.map(
    (call, index): ToolCall => ({ ...call, id: newId(), arguments: faults[index] ? "{}" : call.arguments }),
  );
  const message = { id, text: text.toWellFormed(), reasoning, calls: recorded, truncated, native };
  return { message: { type: "assistant", ...message }, faults, outputTokens: usage?.outputTokens };
}

function faultIn(call: ModelCall, truncated: boolean | undefined): string | undefined {
  try {
    const input: unknown = JSON.parse(call.arguments);
    if (typeof input === "object" && input !== null && !Array.isArray(input)) return undefined;
    return "The arguments were not a JSON object, and have been dropped.";
  } catch {
    const cause = truncated ? "cut short by your output limit" : "cut short or not valid JSON";
    return `The arguments were ${cause}, and have been dropped.`;
  }
}
