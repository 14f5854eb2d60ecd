import type { ConnectionOptions } from "nats";
import { z } from "zod";

const passedOn = z.unknown().optional();

const CLIENT_OPTIONS = {
  authenticator: passedOn,
  connection: passedOn,
  debug: passedOn,
  ignoreAuthErrorAbort: passedOn,
  ignoreClusterUpdates: passedOn,
  inboxPrefix: passedOn,
  maxPingOut: passedOn,
  maxReconnectAttempts: passedOn,
  name: passedOn,
  noAsyncTraces: passedOn,
  noEcho: passedOn,
  noRandomize: passedOn,
  pass: passedOn,
  pedantic: passedOn,
  pingInterval: passedOn,
  port: passedOn,
  reconnect: passedOn,
  reconnectDelayHandler: passedOn,
  reconnectJitter: passedOn,
  reconnectJitterTLS: passedOn,
  reconnectTimeWait: passedOn,
  resolve: passedOn,
  servers: passedOn,
  timeout: passedOn,
  tls: passedOn,
  token: passedOn,
  user: passedOn,
  verbose: passedOn,
  waitOnFirstConnect: passedOn,
} satisfies Record<keyof ConnectionOptions | "connection", unknown>;

/**
 * Adds the `nats` client's options to a schema of ours, and refuses all others. The client ignores a key that it does
 * not know, so a misspelt `namespace` would put staging on production's streams.
 */
export const withClientOptions = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject({ ...CLIENT_OPTIONS, ...shape }).refine(
    (options) => {
      const { servers, port, connection } = options as Record<string, unknown>;
      return !connection !== !(servers || port);
    },
    { message: "Give either servers or connection" },
  );

/** Where JetStream is, if not on the servers that you connect to. Give at most one. */
export interface JetStreamPlace {
  /** A JetStream domain, such as that of a leaf node's hub. */
  domain?: string;
  /** The prefix under which this account imports JetStream's API from another. */
  apiPrefix?: string;
}

export const jetStreamPlaceShape = {
  domain: z
    .string()
    .regex(/^[^\s.*>]+$/, "expected a name with no spaces, dots or wildcards")
    .optional(),
  apiPrefix: z
    .string()
    .regex(/^([^\s.*>]+\.)*[^\s.*>]+\.?$/, 'expected one such as "JS.other.API"')
    .optional(),
};

export const ONE_PLACE = [
  ({ domain, apiPrefix }: JetStreamPlace): boolean => !(domain && apiPrefix),
  "Give domain or apiPrefix, and not both",
] as const;

export const apiPrefixOf = ({ domain, apiPrefix }: JetStreamPlace): string =>
  domain ? `$JS.${domain}.API` : (apiPrefix?.replace(/\.$/, "") ?? DEFAULT_API_PREFIX);

export const DEFAULT_API_PREFIX = "$JS.API";
