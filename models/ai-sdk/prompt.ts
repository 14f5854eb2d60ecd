import { createHash } from "node:crypto";
import type { Message, ModelRequest, ToolCall } from "../../actors/index.ts";
import { parseJson } from "../../base/json.ts";
import { legalCall } from "../shared/legal-call.ts";
import { type ImageSupport, imagePart } from "./image-part.ts";
import type { PromptMessage, PromptPart, ProviderFields } from "./language-model.ts";

/** A part of a reply, as its `native` keeps it. The text and the calls themselves are in the message. */
export type StoredPart =
  | { type: "reasoning"; text: string; metadata?: ProviderFields }
  | { type: "text"; length: number; metadata?: ProviderFields }
  | { type: "call" };

type AssistantMessage = Extract<Message, { role: "assistant" }>;

// Clipping can leave half of a surrogate pair, which strict JSON parsers refuse.
const textPart = (text: string): PromptPart => ({ type: "text", text: text.toWellFormed() });

/** What a reply is marked with, so that its metadata goes back only where it is valid. */
export interface Provenance {
  origin: string;
  /** A digest of the tools, and of the prompt before the reply. */
  prefix(): string;
}

export function promptOf(
  { instructions, messages, tools }: ModelRequest,
  { origin, ...images }: ImageSupport & { origin: string },
): { prompt: PromptMessage[]; provenance: Provenance } {
  const prompt: PromptMessage[] = [];
  const hash = createHash("sha256");
  let hashed = 0;
  const prefix = (): string => {
    for (; hashed < prompt.length; hashed++)
      hash.update(JSON.stringify(hashed ? prompt[hashed] : [tools, prompt[0]]));
    return hash.copy().digest("base64url");
  };
  if (instructions.trim()) prompt.push({ role: "system", content: instructions.toWellFormed() });
  const names = new Map<string, string>();
  for (const message of messages) {
    if (message.role === "user") {
      const content = (message.images ?? []).map(({ url }) => imagePart(url, images));
      if (message.text.trim()) content.unshift(textPart(message.text));
      prompt.push({ role: "user", content: content.length > 0 ? content : [textPart("(empty)")] });
    } else if (message.role === "assistant") {
      for (const call of message.calls) names.set(call.id, legalCall(call).name);
      if (message.text.trim() || message.calls.length > 0)
        prompt.push({ role: "assistant", content: assistantParts(message, { origin, prefix }) });
    } else {
      const { callId, text, isError } = message;
      const result: PromptPart = {
        type: "tool-result",
        toolCallId: callId,
        toolName: names.get(callId) ?? "unnamed",
        output: {
          type: isError ? "error-text" : "text",
          value: text.trim() ? text.toWellFormed() : "(no output)",
        },
      };
      // Gemini wants all the results of one reply in one message.
      const last = prompt.at(-1);
      if (last?.role === "tool") last.content.push(result);
      else prompt.push({ role: "tool", content: [result] });
    }
  }
  return { prompt, provenance: { origin, prefix } };
}

/** The reply's parts in the order in which they came, with their metadata if this model made them. */
function assistantParts(
  { text, calls, native }: AssistantMessage,
  { origin, prefix }: Provenance,
): PromptPart[] {
  const stored = native?.origin === origin ? (native.fields.parts as StoredPart[]) : [];
  const callParts = calls.map((call) => callPart(call, origin));
  // A text that was clipped, or lost its think tags, no longer matches its parts. It goes whole, without metadata.
  const isIntact =
    stored.reduce((sum, part) => sum + (part.type === "text" ? part.length : 0), 0) === text.length;
  const signedAfter = native?.origin === origin && native.fields.prefix;
  const keepsReasoning = !signedAfter || (isIntact && signedAfter === prefix());
  let rest = text;
  const takeText = (length: number, providerOptions?: ProviderFields): PromptPart[] => {
    const piece = rest.slice(0, length);
    rest = rest.slice(length);
    // Claude refuses a blank text, and Gemini may sign an empty one.
    return piece.trim() || providerOptions ? [{ ...textPart(piece), providerOptions }] : [];
  };
  const parts = stored.flatMap((part): PromptPart[] => {
    if (part.type === "call") return callParts.splice(0, 1);
    if (part.type === "text") return isIntact ? takeText(part.length, part.metadata) : takeText(Infinity);
    if (!keepsReasoning) return [];
    return [{ type: "reasoning", text: part.text.toWellFormed(), providerOptions: part.metadata }];
  });
  parts.push(...takeText(Infinity), ...callParts);
  // OpenAI and Claude refuse reasoning that nothing follows.
  return parts.slice(0, parts.findLastIndex(({ type }) => type !== "reasoning") + 1);
}

function callPart(call: ToolCall, origin: string): PromptPart {
  const { name, arguments: input } = legalCall(call);
  return {
    type: "tool-call",
    toolCallId: call.id,
    toolName: name,
    input: parseJson(input),
    providerOptions: call.native?.origin === origin ? (call.native.fields as ProviderFields) : undefined,
  };
}
