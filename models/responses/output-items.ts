import type { ModelCall } from "../../actors/index.ts";
import type { Json } from "../../base/json.ts";
import { asObject, asText, type JsonObject, parseObject } from "../shared/json.ts";
import type { Part } from "./layout.ts";

/** One output item, as far as it has come. */
export interface Output {
  item: JsonObject;
  /** A message's text, a call's arguments, or reasoning that can be read. */
  text: string;
  done: boolean;
}

/** What a finished item holds as `Output.text`. */
export function textOf(item: JsonObject): string {
  if (item.type === "function_call") return asText(item.arguments);
  if (item.type === "reasoning") return joined(item.content, "\n\n") || joined(item.summary, "\n\n");
  return item.type === "message" ? joined(item.content, "") : "";
}

function joined(parts: Json | undefined, separator: string): string {
  const objects = Array.isArray(parts) ? parts.map(asObject) : [];
  return objects.map((part) => asText(part?.text ?? part?.refusal)).join(separator);
}

export function callOf({ item, text, done }: Output, origin: string, truncated: boolean): ModelCall {
  // OpenAI may leave a finished call `in_progress`, so in a response that has completed only `incomplete` counts.
  const whole =
    done && (truncated ? (item.status ?? "completed") === "completed" : item.status !== "incomplete");
  const usable = !text.trim() || parseObject(text);
  return {
    name: asText(item.name),
    // A half-written call must not parse, even if it stopped where it could pass for a whole one.
    arguments: whole ? text.trim() || "{}" : usable ? "{" : text,
    ...(item.async === true && { native: { origin, fields: { async: true } } }),
  };
}

/** The layout of one response, with only what the server will take back. */
export function partsOf(outputs: readonly Output[]): Part[] {
  const kept = outputs.filter(({ item, text }) =>
    item.type === "message" ? text : item.type === "reasoning" || item.type === "function_call",
  );
  // Reasoning is refused without the item that followed it.
  kept.length = kept.findLastIndex(({ item }) => item.type !== "reasoning") + 1;
  // An item's id is refused without the reasoning before it, and nothing is stored to look that up by.
  const whole = kept.every((output) => output.item.type !== "reasoning" || isSelfContained(output));
  return kept.flatMap(({ item, text }): Part | [] => {
    const id = whole && item.id ? { id: asText(item.id) } : {};
    if (item.type === "function_call") return { type: "function_call", ...id };
    if (item.type === "message") {
      const phase = asText(item.phase);
      return { type: "message", ...id, length: text.length, ...(phase && { phase }) };
    }
    const { status: _, ...reasoning } = item;
    return whole ? { type: "reasoning", item: reasoning as Record<string, Json> } : [];
  });
}

function isSelfContained({ item, done }: Output): boolean {
  return done && Boolean(item.encrypted_content || joined(item.content, ""));
}
