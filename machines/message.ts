import { z } from "zod";
import { jsonValue } from "../base/json.ts";

/** What a provider needs back in later requests (reasoning, signatures). Only `origin` is sent it. */
export const nativeSchema = z.object({ origin: z.string(), fields: z.record(z.string(), jsonValue) });
/** What a provider needs back in later requests, such as reasoning and signatures. */
export type Native = z.infer<typeof nativeSchema>;

export const toolCallSchema = z.object({
  /** Ours, never the provider's: nine letters and digits, which every server accepts. */
  id: z.string(),
  /** As the model wrote it, so it may name no tool, or be no legal function name. */
  name: z.string(),
  /** Always the JSON text of an object. */
  arguments: z.string(),
  native: nativeSchema.optional(),
});
/** A call in a transcript, with the id that the runtime gave it. */
export type ToolCall = z.infer<typeof toolCallSchema>;

/**
 * One message of a transcript, in no provider's format.
 * A message object never changes once a model has seen it, so a model may cache by its identity.
 */
export type Message<Image = { url: string }> =
  | { role: "user"; text: string; images?: readonly Image[]; late?: LateResults }
  | { role: "assistant"; text: string; calls: readonly ToolCall[]; native?: Native }
  // With `open`, the text is a placeholder for a call that still ran. A later message's `late` may have its result.
  // With `isError`, the call failed or ran out of time. The text says so too.
  | { role: "tool"; callId: string; text: string; open?: true; isError?: true };

/** A message's text in two parts, for a model that can take a late result under its call's id. */
export interface LateResults {
  /** Each answers an earlier `open` call, and no call is answered twice. */
  results: readonly { callId: string; text: string; isError?: true }[];
  /** All else that the message says. It may be empty. */
  rest: string;
}

/** What a model is told about a tool. The same object comes with each request. */
export interface ToolSpec {
  name: string;
  description: string;
  /** The JSON Schema of an object. */
  parameters: Record<string, unknown>;
}

/** What the pure logic knows of a tool. */
export interface OfferedTool {
  readonly name: string;
  readonly spec: ToolSpec;
  /** Changes with its schema and its flags. */
  readonly fingerprint: string;
  /** About how much of the window its spec takes. */
  readonly tokens: number;
}

/** The tokens of one model call, as its server counted them. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  /** The part of `inputTokens` that came from the provider's prompt cache. */
  cachedTokens?: number;
  /** The part of `inputTokens` that was written to that cache. */
  cacheWriteTokens?: number;
  /** The part of `outputTokens` that was reasoning. */
  reasoningTokens?: number;
}
