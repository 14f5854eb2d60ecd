import { z } from "zod";
import { readOptions } from "../../base/validation.ts";
import { type EndpointOptions, endpointFields, urlOf } from "../shared/endpoint.ts";
import { clientSchema, type OpenaiClient } from "../shared/openai-client.ts";

const CONTINUATIONS = ["note", "llama.cpp", "mistral", "deepseek"] as const;
export type Continuation = (typeof CONTINUATIONS)[number];

/** The options of `openaiModel`. */
export interface OpenaiModelOptions extends EndpointOptions<OpenaiClient> {
  /** Keeps user and assistant messages alternating. Default: on for Mistral, and for a server that asks for it. */
  alternateRoles?: boolean;
  /** Accepts a stream with no finish reason and no usage, though a cut one looks the same. Default: false. */
  allowMissingFinish?: boolean;
  /** The server whose means is used to go on from unfinished reasoning. Default: `note`, which any server takes. */
  continuation?: Continuation;
}

const OUR_FIELDS = ["model", "messages", "tools", "stream", "stream_options", "n"];

const optionsSchema = z.strictObject({
  client: clientSchema,
  ...endpointFields(OUR_FIELDS),
  alternateRoles: z.boolean().optional(),
  allowMissingFinish: z.boolean().default(false),
  continuation: z.enum(CONTINUATIONS).default("note"),
});

export type Settings = z.output<typeof optionsSchema> & {
  url: URL;
  /** Marks the reasoning that this model made, which no other may be sent. */
  origin: string;
};

/** Checks the options, and fills in their defaults. */
export function settingsOf(options: OpenaiModelOptions): Settings {
  const data = readOptions("openaiModel", optionsSchema, options);
  const url = urlOf(data.client);
  return { ...data, url, origin: `${url.host}/${data.model}` };
}
