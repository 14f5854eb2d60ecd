import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import { type EndpointOptions, endpointFields, urlOf } from "../shared/endpoint.ts";
import type { Send } from "../shared/event-stream.ts";
import type { ApiClient } from "../shared/secrets.ts";

/** What we use of an `Anthropic` client. The package is optional, so its own types cannot be named. */
interface AnthropicClient extends ApiClient {
  messages: { create(body: never, options: Parameters<Send>[0]): ReturnType<Send> };
}

/** The options of `anthropicModel`. */
export interface AnthropicModelOptions extends EndpointOptions<AnthropicClient> {
  /**
   * Keeps a background call open, and gives its late result under its id. Default: on, until the server refuses it.
   * With `true`, a refusal is an error. Set `false` for a server that ignores them, or words its refusal in another way.
   *
   * Requests then declare Claude's `wait` tool, which outputs, hooks and other models see as `wait_tasks`. An agent
   * that has its own tool named `wait` gets placeholders. A result still comes as an event if its call has been
   * summarised, or its tool is no longer offered.
   */
  asyncTools?: boolean;
  /** Caches the prompt for five minutes, or with `"1h"` for an hour. Default: true. */
  cache?: boolean | "1h";
}

export interface Settings extends z.output<typeof optionsSchema> {
  /** Marks the thinking that this model signed, which no other may be sent. */
  origin: string;
}

const optionsSchema = z.strictObject({
  client: z.custom<AnthropicClient>(
    (value) => typeof (value as Partial<AnthropicClient> | undefined)?.messages?.create === "function",
    "must be a client from the @anthropic-ai/sdk package, such as new Anthropic()",
  ),
  ...endpointFields(["model", "system", "messages", "tools", "stream", "cache_control"]),
  asyncTools: z.boolean().optional(),
  cache: z.literal([true, false, "1h"]).default(true),
});

/** Checks the options, and fills in their defaults. */
export function settingsOf(options: AnthropicModelOptions): Settings {
  const data = readOptions("anthropicModel", optionsSchema, options);
  return { ...data, origin: `anthropic:${urlOf(data.client).host}/${data.model}` };
}
