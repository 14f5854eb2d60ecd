import { type ConnectionOptions, connect, ErrorCode, type NatsConnection, type ServerInfo } from "nats";
import { within } from "../../base/clock.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { codeOf, explainFailure } from "./errors.ts";

const OLDEST_SERVER = "2.9.10";
/** In a partition, the replicas of an older cluster come to differ. */
const OLDEST_IN_CLUSTER = "2.10";
/** Larger records are stored in pieces, but each needs room for its headers. */
const LEAST_PAYLOAD = 8192;

/** Connects, with defaults that suit a worker: it never stops reconnecting, and soon notices a dead server. */
export async function dial(options: ConnectionOptions): Promise<NatsConnection> {
  const urls = [options.servers ?? []].flat().flatMap(splitList);
  const servers = urls.map((url) => url.trim().replace(/^(\w+:\/\/)?.*@/, "$1"));
  const web = servers.find((server) => /^(ws|http)s?:\/\//i.test(server));
  if (web) {
    // A path or a query may hold a secret.
    const problem = `Cannot connect to ${web.replace(/(\/\/[^/?#]*).*/, "$1")}: the NATS client speaks TCP, and not WebSocket or HTTP.`;
    const remedy = "Give the server's client port, as in nats://host:4222 or tls://host:4222.";
    const otherwise =
      "If only WebSocket gets through, run a leaf node whose remote is this URL, and connect to that.";
    throw new SafepointError("invalid_config", `${problem} ${remedy} ${otherwise}`);
  }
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
    // The client takes a refusal for too many connections as silence.
    const remedy =
      codeOf(cause) === ErrorCode.Timeout
        ? "Check the address, and that the server and the account have connections to spare: each worker needs two."
        : "Check the address, or start a server with: nats-server -js -a 127.0.0.1";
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

/** The client's next major version, `@nats-io/transport-node`, has connections without JetStream and services. */
export function checkConnection(connection: NatsConnection): NatsConnection {
  if (typeof connection.jetstreamManager === "function") return connection;
  const problem =
    typeof connection.publish === "function"
      ? 'The connection option is from @nats-io/transport-node or its like, and Safepoint uses the "nats" package, version 2.'
      : 'The connection option is not a NATS connection. Await the connect() of the "nats" package for one.';
  const remedy =
    "Give servers and your credentials in its place, and Safepoint opens a connection of its own.";
  throw new SafepointError("invalid_config", `${problem} ${remedy}`);
}

/** A lone leaf node says that it is in a cluster, which it names after itself. */
export const isClustered = (info: ServerInfo | undefined): boolean =>
  Boolean(info?.cluster) && info?.cluster !== info?.server_name;

export function checkServer({ info }: NatsConnection): void {
  if (!info) throw new SafepointError("bus_unreachable", "The connection given to natsBus is closed.");
  const isBefore = (version: string): boolean =>
    info.version.localeCompare(version, "en", { numeric: true }) < 0;
  if (isClustered(info) && isBefore(OLDEST_IN_CLUSTER)) {
    const problem = `The NATS server is version ${info.version} and in a cluster, which loses acknowledged writes in a partition.`;
    const remedy = `Upgrade every node to ${OLDEST_IN_CLUSTER} or later, or run one server with no cluster block.`;
    throw new SafepointError("bus_failed", `${problem} ${remedy}`);
  }
  if (isBefore(OLDEST_SERVER)) {
    const problem = `The NATS server is version ${info.version}. Upgrade it to ${OLDEST_SERVER} or later.`;
    throw new SafepointError("bus_failed", problem);
  }
  if (info.max_payload < LEAST_PAYLOAD) {
    const problem = `The NATS server takes messages of ${info.max_payload} bytes. Raise its max_payload to ${LEAST_PAYLOAD} or more.`;
    throw new SafepointError("bus_failed", problem);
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
