import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import { type ReliabilityOptions, reliabilityFields } from "../reliable-model.ts";
import type { LanguageModel } from "./language-model.ts";

/** The options of `aiSdkModel`. Those from `maxOutputTokens` on are the AI SDK's call settings. */
export interface AiSdkModelOptions extends ReliabilityOptions {
  /** A model from a provider package of the AI SDK 6 or 7, such as `google("model-name")`. */
  model: LanguageModel;
  /** Marks prompts for Anthropic's cache, unless you set `providerOptions.anthropic.cacheControl`. Default: true. */
  cache?: boolean;
  /**
   * More values that no error may show, such as the key of a model that middleware wraps. The provider's headers, your
   * `headers` and variables such as `*_API_KEY` are hidden without it.
   */
  secrets?: readonly string[];
  maxOutputTokens?: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  presencePenalty?: number;
  frequencyPenalty?: number;
  stopSequences?: readonly string[];
  seed?: number;
  /** The reasoning effort, such as `low`. Needs the AI SDK 7. */
  reasoning?: string;
  headers?: Readonly<Record<string, string | undefined>>;
  providerOptions?: Readonly<Record<string, object>>;
}

function problemWith(model: unknown): string | undefined {
  if (typeof model === "string")
    return `must be a model object, not an id. For the AI Gateway, pass gateway(${JSON.stringify(model)}) from "ai"`;
  const { specificationVersion: version, doStream } = Object(model);
  if (typeof doStream !== "function")
    return 'must be a language model of the AI SDK, such as google("model-name")';
  if (version === "v3" || version === "v4") return undefined;
  return `has the interface ${version}, and only v3 and v4 work. Install the provider's package for the AI SDK 6 or 7`;
}

const number = z.number().optional();

const optionsSchema = z
  .strictObject({
    model: z.custom<LanguageModel>((model) => !problemWith(model), {
      error: ({ input }) => problemWith(input),
    }),
    ...reliabilityFields,
    cache: z.boolean().default(true),
    secrets: z.array(z.string()).default([]),
    maxOutputTokens: z.int().positive().optional(),
    temperature: number,
    topP: number,
    topK: number,
    presencePenalty: number,
    frequencyPenalty: number,
    stopSequences: z.array(z.string()).optional(),
    seed: z.int().optional(),
    reasoning: z.string().optional(),
    headers: z.record(z.string(), z.string().optional()).optional(),
    providerOptions: z.record(z.string(), z.record(z.string(), z.unknown())).default({}),
  })
  .refine(({ model, reasoning }) => !reasoning || model.specificationVersion !== "v3", {
    path: ["reasoning"],
    error: "needs a model of the AI SDK 7. With version 6, use providerOptions",
  });

/** Checks the options, and fills in their defaults. */
export function settingsOf(options: AiSdkModelOptions) {
  const { model, cache, secrets, idleTimeoutMs, retries, concurrency, ...call } = readOptions(
    "aiSdkModel",
    optionsSchema,
    options,
  );
  return { model, cache, secrets, call, reliability: { idleTimeoutMs, retries, concurrency } };
}

export type Settings = ReturnType<typeof settingsOf>;
