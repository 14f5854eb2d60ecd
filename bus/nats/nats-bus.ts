import { createHash } from "node:crypto";
import type { ConnectionOptions, NatsConnection } from "nats";
import { z } from "zod";
import { PLAIN_NAME } from "../../base/address.ts";
import { importCommonJs } from "../../base/bundling.ts";
import { readOptions } from "../../base/validation.ts";
import type { Bus, BusOptions } from "../bus.ts";
import {
  apiPrefixOf,
  type JetStreamPlace,
  jetStreamPlaceShape,
  ONE_PLACE,
  withClientOptions,
} from "./client-options.ts";

/** Any other option goes to the `nats` client: `servers`, `token`, `authenticator`, `tls` and the rest. */
export interface NatsBusOptions extends BusOptions, JetStreamPlace, ConnectionOptions {
  /** A connection of your own, in place of the client's options. It is left open. */
  connection?: NatsConnection;
  /** Prefixes every subject and stream, so that several deployments can share a cluster. */
  namespace?: string;
  /** Copies of each stream. Default: 3 on a cluster, or else 1. */
  replicas?: number;
  /** The most bytes that each stream holds. Default: no limit, or a share of the account's if that requires one. */
  maxBytes?: number;
  /** Where new streams are kept. With `memory`, all agents are lost when the servers stop. Default: `file`. */
  storage?: "file" | "memory";
  /** How long a worker whose event loop is blocked keeps its agents. Default: 60,000. */
  blockedMs?: number;
}

/** The options for a NATS connection other than the bus's own, such as a channel's. */
export type ClientOptions = Omit<
  NatsBusOptions,
  | "name"
  | "namespace"
  | "replicas"
  | "retainOutputs"
  | "blockedMs"
  | "maxBytes"
  | "storage"
  | keyof JetStreamPlace
>;

const optionsSchema = withClientOptions({
  namespace: z.string().regex(PLAIN_NAME, 'expected letters, digits, "_" and "-"').optional(),
  replicas: z.int().min(1).max(5).optional(),
  maxBytes: z.int().positive().optional(),
  storage: z.enum(["file", "memory"]).optional(),
  ...jetStreamPlaceShape,
  blockedMs: z.int().min(0).optional(),
  retainOutputs: z.int().positive().optional(),
}).refine(...ONE_PLACE);

/**
 * A bus on NATS JetStream (server 2.9.10 or later, and 2.10 or later in a cluster), which any NATS client can drive.
 *
 * @example
 * const runtime = await createRuntime({ agents, bus: natsBus({ servers: "127.0.0.1:4222" }) });
 */
export function natsBus(options: NatsBusOptions): Bus {
  readOptions("natsBus", optionsSchema, options);
  return {
    connect: async (host) => (await importCommonJs(import("./connection.ts"))).connectBus(options, host),
    place: { name: placeOf(options) },
  };
}

/** The credentials count, since each account has its own streams. */
function placeOf({ namespace, connection, ...own }: NatsBusOptions): string {
  const given = (connection as { options?: ConnectionOptions } | undefined)?.options ?? own;
  const { servers, port, user, token, authenticator = [] } = given;
  const identities = [authenticator].flat().map((each) => {
    try {
      return each();
    } catch {
      // The connection reports it.
      return undefined;
    }
  });
  const text = JSON.stringify([namespace, [servers].flat(), port, user, token, identities, apiPrefixOf(own)]);
  return createHash("sha256").update(text).digest("hex");
}
