import { z } from "zod";
import { SafepointError } from "../../base/error.ts";
import { readOptions } from "../../base/validation.ts";
import { type EndpointOptions, endpointFields, urlOf } from "../shared/endpoint.ts";
import { clientSchema, type OpenaiClient, versionOf } from "../shared/openai-client.ts";

/** The options of `responsesModel`. */
export interface ResponsesModelOptions extends EndpointOptions<OpenaiClient> {
  /**
   * Declares tools `async`, so that a late result needs no placeholder. Needs `openai` 7. Default: false.
   * Tools still start only when the reply is complete. A result still comes as an event if the server did not mark
   * its call `async`, or if the call has been summarised.
   */
  asyncTools?: boolean;
  /**
   * Sends a preempting event to the response in flight. Needs `openai` 7 and `ws`. Default: false.
   *
   * Each running turn has a WebSocket of its own, and other calls use HTTP. A preempted response stays open for up to
   * a second, without a `concurrency` slot, and its usage is an estimate. It is steered only if the next turn adds
   * nothing but user messages. Otherwise, or if the steer fails, a fresh request is sent, which is not counted as a retry.
   */
  steer?: boolean;
  /** How long the server may take to apply a steer, before a fresh request replaces it. Default: 10,000. */
  steerTimeoutMs?: number;
}

export interface Settings extends z.output<typeof optionsSchema> {
  /** Marks the items that this model made, which no other may be sent. */
  origin: string;
}

const OUR_FIELDS = [
  ...["model", "instructions", "input", "tools", "stream", "type", "stream_id"],
  // The journal is the only state.
  ...["store", "previous_response_id", "conversation", "background"],
];

const optionsSchema = z.strictObject({
  client: clientSchema,
  ...endpointFields(OUR_FIELDS),
  asyncTools: z.boolean().default(false),
  steer: z.boolean().default(false),
  steerTimeoutMs: z.number().positive().default(10_000),
});

/** Checks the options, and fills in their defaults. */
export function settingsOf(options: ResponsesModelOptions): Settings {
  const data = readOptions("responsesModel", optionsSchema, options);
  const wanted = (["asyncTools", "steer"] as const).filter((option) => data[option]);
  const version = versionOf(data.client);
  if (wanted.length > 0 && version && Number.parseInt(version, 10) < 7) {
    throw new SafepointError(
      "invalid_config",
      `responsesModel needs openai 7 for ${wanted.join(" and ")}, and this client is from openai ${version}. ` +
        "Run: npm install openai@7",
    );
  }
  // Chat Completions on the same server must not be sent these items.
  return { ...data, origin: `responses:${urlOf(data.client).host}/${data.model}` };
}
