import { resolve } from "node:path";
import type { Bus } from "../bus/bus.ts";
import { CommandError } from "./failure.ts";

export const DEFAULT_DIR = ".safepoint";

export interface PlaceFlags {
  dir?: string;
  nats?: string;
  namespace?: string;
  creds?: string;
  domain?: string;
  apiPrefix?: string;
  replicas?: number;
  maxBytes?: number;
  storage?: "file" | "memory";
}

/** Where the agents are: on NATS if it has `nats`, or else in `dir`. */
export interface Place extends PlaceFlags {
  dir: string;
}

const NATS_FLAGS = ["namespace", "creds", "domain", "apiPrefix", "replicas", "maxBytes", "storage"] as const;

/** The first option given that only NATS takes, as it is typed. */
export const natsFlagIn = (flags: PlaceFlags): string | undefined =>
  NATS_FLAGS.find((key) => flags[key] !== undefined)?.replace(
    /[A-Z]/,
    (letter) => `-${letter.toLowerCase()}`,
  );

export function placeOf(flags: PlaceFlags): Place {
  const { dir, nats, namespace, creds, domain, apiPrefix, replicas, maxBytes, storage } = flags;
  const servers = nats ?? (dir === undefined ? process.env.NATS_URL || undefined : undefined);
  if (servers === undefined && natsFlagIn(flags)) {
    throw new CommandError("usage", `--${natsFlagIn(flags)} needs --nats or NATS_URL.`);
  }
  // The error does not quote the URL, since that may contain a password.
  if (servers !== undefined && !servers.split(",").every(isServer)) {
    const remedy = "Write it as nats://host:4222, and percent-encode any user name and password.";
    throw new CommandError("usage", `The NATS URL is malformed. ${remedy}`);
  }
  const { NATS_DOMAIN, NATS_API_PREFIX } = process.env;
  const jetStream =
    (domain ?? apiPrefix) === undefined
      ? { domain: NATS_DOMAIN || undefined, apiPrefix: NATS_API_PREFIX || undefined }
      : { domain, apiPrefix };
  const settings = { namespace, creds, ...jetStream, replicas, maxBytes, storage };
  return { dir: resolve(dir ?? DEFAULT_DIR), nats: servers, ...settings };
}

function isServer(server: string): boolean {
  const url = URL.parse(server.includes("://") ? server : `nats://${server.trim()}`);
  return url !== null && url.host !== "" && /^\/?$/.test(url.pathname + url.search + url.hash);
}

export function describePlace({ dir, nats, namespace }: Place): string {
  if (nats === undefined) return `on disk in ${dir}`;
  // As in bus/nats/dial.ts, a comma before an `@` is part of a password, unless a scheme follows it.
  const servers = nats.replace(/(\w+:\/\/)?(?:(?!,\s*\w+:\/\/).)*@/g, "$1");
  return `on NATS at ${servers}${namespace ? ` in namespace ${namespace}` : ""}`;
}

export async function busAt({ dir, nats, creds, ...settings }: Place): Promise<Bus> {
  if (nats === undefined) return (await import("../bus/local/local-bus.ts")).embeddedBus({ dir });
  const { natsBus } = await import("../bus/nats/nats-bus.ts");
  const { readCredentials } = await import("../bus/nats/credentials.ts");
  const login = creds === undefined ? {} : { authenticator: await readCredentials(creds) };
  return natsBus({ servers: nats, ...settings, ...login });
}
