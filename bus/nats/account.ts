// What an account allows, read before any stream is made, so that a deployment that cannot fit leaves nothing behind.
import type { StreamConfig } from "nats";
import { SafepointError } from "../../base/error.ts";
import { isClustered } from "./dial.ts";
import { API, apiCodeOf } from "./errors.ts";
import { STORES } from "./layout.ts";
import type { NatsBusOptions } from "./nats-bus.ts";
import type { Streams } from "./streams.ts";

export type Settings = Pick<NatsBusOptions, "replicas" | "retainOutputs" | "maxBytes" | "storage">;

/** For a stream that must have a size, when the account's own is unlimited or unknown. */
export const DEFAULT_MAX_BYTES = 256 * 2 ** 20;

/** A negative limit is none. */
interface Tier {
  memory: number;
  storage: number;
  /** Older servers leave these two out. */
  reserved_memory?: number;
  reserved_storage?: number;
  streams: number;
  limits: {
    max_memory: number;
    max_storage: number;
    max_streams: number;
    memory_max_stream_bytes: number;
    storage_max_stream_bytes: number;
    max_bytes_required: boolean;
  };
}

/** An account may have limits for each number of replicas, under `R1` and `R3`. */
type Account = Tier & { tiers?: Record<string, Tier> };

/** The settings of new streams that follow from the server and the account. */
export type Plan = Pick<StreamConfig, "num_replicas"> & Partial<Pick<StreamConfig, "max_bytes">>;

/** Rejects if the streams of these kinds do not fit. Without the right to read the limits, it leaves that to the server. */
export async function planStreams(
  streams: Streams,
  kinds: readonly string[],
  settings: Settings,
): Promise<Plan> {
  const account = await streams.api<Account>("INFO").catch(() => undefined);
  // Second, so that a stream which another worker makes meanwhile is not counted twice.
  const missing = await countMissing(streams, kinds);
  const inMemory = settings.storage === "memory";
  const store = inMemory ? "memory" : "storage";
  const tierOf = (replicas: number) => (account?.tiers ? account.tiers[`R${replicas}`] : account);
  const allows = (replicas: number): boolean =>
    !account?.tiers || Boolean(tierOf(replicas)?.limits[`max_${store}`]);
  const num_replicas = settings.replicas ?? (mayBeCluster(streams) && (allows(3) || !allows(1)) ? 3 : 1);
  const tier = tierOf(num_replicas);
  if (!tier) return { num_replicas };

  const { limits } = tier;
  if (limits.max_streams > 0 && tier.streams + missing > limits.max_streams) {
    throw refusal(
      `This NATS account allows ${limits.max_streams} streams and has ${tier.streams}, and Safepoint needs ${missing} more: ${STORES.length} for each kind, and one that they share.`,
      `Raise max_streams to ${tier.streams + missing}, delete other streams, or serve fewer kinds: one kind can take its instructions and tools from each agent's metadata.`,
    );
  }
  const total = limits[`max_${store}`];
  if (total === 0) {
    throw refusal(
      `This NATS account has no ${inMemory ? "memory" : "file"} storage.`,
      inMemory ? "Leave out the storage option of natsBus." : NO_FILES,
    );
  }
  // A stream reserves its whole size. Without tiers, it does so for each replica.
  const copies = account?.tiers ? 1 : num_replicas;
  const free = total - Math.max(tier[store], tier[`reserved_${store}`] ?? 0);
  const largest = limits[`${store}_max_stream_bytes`];
  if (!limits.max_bytes_required) return { num_replicas };
  // Half is left for kinds that come later. A stream that is made alone gets no more than one of a first kind.
  const share =
    total < 0 ? DEFAULT_MAX_BYTES : Math.floor(free / 2 / copies / Math.max(missing, STORES.length + 1));
  if (share <= 0 && settings.maxBytes === undefined)
    throw refusal(
      `Other streams have taken all ${total} bytes of this NATS account.`,
      "Shrink them, or raise its limit.",
    );
  return { num_replicas, max_bytes: largest > 0 ? Math.min(share, largest) : share };
}

export const NO_FILES =
  'Give the account and its servers file storage, or give natsBus storage: "memory", which loses every agent when the servers stop.';

const refusal = (problem: string, remedy: string) => new SafepointError("bus_failed", `${problem} ${remedy}`);

/** JetStream may be on other servers than the one that we reached. If it has only one, it says so when asked for more. */
function mayBeCluster({ nats, isRemote }: Streams): boolean {
  return isRemote || isClustered(nats.info);
}

async function countMissing(streams: Streams, kinds: readonly string[]): Promise<number> {
  const { layout } = streams;
  const names = kinds.flatMap((kind) => STORES.map((store) => layout.stream(store, `${kind}.*`)));
  const isMissing = (name: string): Promise<boolean> =>
    streams.persist(`set up the stream ${name}`, () =>
      streams.api(`STREAM.INFO.${name}`).then(
        () => false,
        (error: unknown) => apiCodeOf(error) === API.noStream || Promise.reject(error),
      ),
    );
  return (await Promise.all([...names, layout.stream("shared", "*.*")].map(isMissing))).filter(Boolean)
    .length;
}
