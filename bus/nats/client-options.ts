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
