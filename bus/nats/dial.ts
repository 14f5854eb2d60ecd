import { type ConnectionOptions, connect, ErrorCode, type NatsConnection } from "nats";
import { within } from "../../base/clock.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { codeOf, explainFailure } from "./errors.ts";

const OLDEST_SERVER = "2.9.10";
/** In a partition, the replicas of an older cluster come to differ. */
const OLDEST_IN_CLUSTER = "2.10";

/** Connects, with defaults that suit a worker: it never stops reconnecting, and soon notices a dead server. */
export async function dial(options: ConnectionOptions): Promise<NatsConnection> {
  const urls = [options.servers ?? []].flat().flatMap(splitList);
  const servers = urls.map((url) => url.trim().replace(/^(\w+:\/\/)?.*@/, "$1"));
  try {
    return await connect({
      name: "safepoint",
      maxReconnectAttempts: -1,
      reconnectTimeWait: 250,
      pingInterval: 5000,
      timeout: 5000,
      noAsyncTraces: true,
      ...credentialsIn(urls[0] ?? ""),
      // The client would take a tls:// URL for a plain one.
      ...(urls.some((url) => /^\s*tls:/i.test(url)) && { tls: {} }),
      ...options,
      ...(servers.length > 0 && { servers }),
    });
  } catch (cause) {
    const where = `NATS at ${servers.join(", ") || `port ${options.port}`}`;
    if (codeOf(cause) === ErrorCode.AuthorizationViolation)
      throw explainFailure(`connect to ${where}`, cause);
    const remedy = "Check the address, or start a server with: nats-server -js -a 127.0.0.1";
    throw new SafepointError("bus_unreachable", `Cannot reach ${where} (${messageOf(cause)}). ${remedy}`, {
      cause,
    });
  }
}

/** Splits a list of addresses at commas, except those in a password, which come before an `@`. */
const splitList = (list: string): string[] => list.split(/,(?=\s*\w+:\/\/|[^@]*$)/);

/** Other NATS clients read `user:password@` and `token@` in a URL, and this one does not. */
function credentialsIn(url: string): ConnectionOptions {
  const [, first, second] = /^\s*(?:\w+:\/\/)?([^:]*?)(?::(.*))?@[^@]*$/.exec(url) ?? [];
  if (!first) return {};
  if (second === undefined) return { token: decodeURIComponent(first) };
  return { user: decodeURIComponent(first), pass: decodeURIComponent(second) };
}

export function checkServer({ info }: NatsConnection): void {
  if (!info) throw new SafepointError("bus_unreachable", "The connection given to natsBus is closed.");
  const isBefore = (version: string): boolean =>
    info.version.localeCompare(version, "en", { numeric: true }) < 0;
  if (info.cluster && isBefore(OLDEST_IN_CLUSTER)) {
    const problem = `The NATS server is version ${info.version} and in a cluster, which loses acknowledged writes in a partition.`;
    const remedy = `Upgrade every node to ${OLDEST_IN_CLUSTER} or later, or run one server with no cluster block.`;
    throw new SafepointError("bus_failed", `${problem} ${remedy}`);
  }
  if (isBefore(OLDEST_SERVER)) {
    const problem = `The NATS server is version ${info.version}. Upgrade it to ${OLDEST_SERVER} or later.`;
    throw new SafepointError("bus_failed", problem);
  }
  // In a cluster, JetStream may run on other servers than the one that we reached.
  if (!info.jetstream && !info.cluster) {
    throw new SafepointError("bus_failed", "The NATS server runs without JetStream. Start it with -js.");
  }
}

/**
 * Waits at most `ms` for a round trip, and ignores its failure. One never ends while the server is away, and must not
 * hold up a shutdown.
 */
export const briefly = (roundTrip: Promise<unknown>, ms = 1000): Promise<unknown> =>
  within(
    ms,
    roundTrip.catch(() => {}),
  );
