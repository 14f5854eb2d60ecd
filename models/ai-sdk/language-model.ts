// What we use of the AI SDK's `LanguageModelV3` and `V4`. Its packages are optional, so their types cannot be named.
import type { Json } from "../../base/json.ts";
import type { JsonObject } from "../shared/json.ts";

/** By media type, the links that a provider fetches itself. */
export type SupportedUrls = Record<string, RegExp[]>;

/** A model from a provider package of the AI SDK 6 or 7. */
export interface LanguageModel {
  readonly specificationVersion: "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls: SupportedUrls | PromiseLike<SupportedUrls>;
  doStream(options: never): PromiseLike<{ stream: unknown }>;
}

/** Fields by provider. They come out as `providerMetadata`, and go in as `providerOptions`. */
export type ProviderFields = Record<string, Record<string, Json>>;

export type PromptPart = { providerOptions?: ProviderFields | undefined } & (
  | { type: "text" | "reasoning"; text: string }
  | { type: "file"; mediaType: string; data: unknown }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: unknown }
  | { type: "tool-result"; toolCallId: string; toolName: string; output: { type: string; value: string } }
);

export type PromptMessage = { providerOptions?: ProviderFields } & (
  | { role: "system"; content: string }
  | { role: "user" | "assistant" | "tool"; content: PromptPart[] }
);

export interface CallOptions {
  prompt: PromptMessage[];
  tools?: object[];
  maxOutputTokens?: number | undefined;
  reasoning?: string | undefined;
  providerOptions: Record<string, JsonObject>;
}

export interface FinishReason {
  unified: string;
  raw?: string | undefined;
}

export type StreamPart = { providerMetadata?: ProviderFields } & (
  | { type: `${"text" | "reasoning"}-${"start" | "delta" | "end"}`; id: string; delta?: string }
  | { type: "tool-input-start"; id: string; toolName: string; providerExecuted?: boolean }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | {
      type: "finish";
      finishReason: FinishReason;
      usage?: {
        inputTokens?: { total?: number; cacheRead?: number; cacheWrite?: number };
        outputTokens?: { total?: number; reasoning?: number };
      };
    }
  | { type: "error"; error: unknown }
  | { type: "ping" }
);
