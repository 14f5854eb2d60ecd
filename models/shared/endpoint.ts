// What the models that are reached through a provider's own client have in common.
import { z } from "zod";
import type { Model } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import { type ReliabilityOptions, reliabilityFields, reliableModel } from "../reliable-model.ts";
import { type ApiClient, secretsOf } from "./secrets.ts";

export interface EndpointOptions<Client> extends ReliabilityOptions {
  /** Your own client. Its retries are not used, and it is not changed. */
  client: Client;
  /** The model's name on the server. */
  model: string;
  /** Extra fields for each request, such as `temperature`. */
  params?: Readonly<Record<string, unknown>>;
}

/** The schemas of `EndpointOptions`, but for the client's. `ours` are the request fields that `params` cannot set. */
export const endpointFields = (ours: readonly string[]) => ({
  ...reliabilityFields,
  model: z.string("must be a model's name").regex(/\S/, "must be a model's name"),
  params: z
    .record(z.string(), z.json().optional())
    .refine((params) => ours.every((field) => params[field] === undefined), `cannot set ${ours.join(", ")}`)
    .default({}),
});

export function urlOf({ baseURL }: Pick<ApiClient, "baseURL">): URL {
  const url = URL.canParse(baseURL) ? new URL(baseURL) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new SafepointError("invalid_config", "The client's baseURL must start with http:// or https://.");
}

export const serverAt = ({ hostname, port, protocol }: URL): { address: string; port: number } => ({
  address: hostname.replace(/^\[|\]$/g, ""),
  port: Number(port || (protocol === "https:" ? 443 : 80)),
});

/** Makes a model of one `attempt`, which rejects with a `Failure` or with what the client threw. */
export function endpointModel(
  {
    client,
    model,
    provider,
    idleTimeoutMs,
    retries,
    concurrency,
  }: EndpointOptions<ApiClient> & { provider: string },
  attempt: Model["generate"],
): Model {
  return reliableModel(
    { about: { provider, name: model, server: serverAt(urlOf(client)) }, generate: attempt },
    { idleTimeoutMs, retries, concurrency, secrets: () => secretsOf(client) },
  );
}
