// The checks behind `runtime.health()`. They need no permission that a worker lacks, and write nothing while all is well.
import { setTimeout as sleep } from "node:timers/promises";
import { type ConsumerInfo, millis, type StreamInfo } from "nats";
import { kindOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { type HealthReason, reasonFor } from "../health.ts";
import { API, apiCodeOf, explainFailure, isFull, isPassing } from "./errors.ts";
import type { FullStore } from "./full-store.ts";
import { CONSUMER, STORES } from "./layout.ts";
import type { Link } from "./link.ts";
import type { Puller } from "./puller.ts";
import type { Place, Streams } from "./streams.ts";

/** A replica answers its leader each second. */
const SILENT_REPLICA_MS = 3000;
/** A worker has no fetch open for a moment between two, so one look is not enough. */
const LOOKS = { count: 4, everyMs: 100 };
/** A refused fetch is made again each second. */
const DENIED_MS = 3000;

type Pulling = Pick<Puller, "problem">;

export class Checkup {
  readonly #streams: Streams;
  readonly #link: Link;
  readonly #fullStore: FullStore;
  /** The kinds that this connection pulls. */
  readonly #served = new Map<string, readonly Pulling[]>();
  /** The kinds that it has sent to. */
  readonly #addressed = new Set<string>();
  #denied: { error: SafepointError; at: number } | undefined;
  #running: Promise<HealthReason[]> | undefined;

  constructor(streams: Streams, { link, fullStore }: { link: Link; fullStore: FullStore }) {
    this.#streams = streams;
    this.#link = link;
    this.#fullStore = fullStore;
  }

  serves(kind: string, pullers: readonly Pulling[]): void {
    this.#served.set(kind, pullers);
  }

  sentTo(kind: string): void {
    this.#addressed.add(kind);
  }

  denied(error: SafepointError): void {
    this.#denied = { error, at: Date.now() };
  }

  drain(): void {
    this.#served.clear();
  }

  /** Calls that overlap share one round of requests. */
  async problems(): Promise<HealthReason[]> {
    const { fault } = this.#link;
    if (fault) throw fault;
    this.#running ??= this.#check().finally(() => {
      this.#running = undefined;
    });
    return this.#running;
  }

  /** Whether any worker has a fetch open on one of the kind's consumers, or is being given messages. */
  async isServed(kind: string): Promise<boolean> {
    const { fault } = this.#link;
    if (fault) throw fault;
    let first: number | undefined;
    for (let look = 1; ; look++) {
      const consumers = await this.#consumers(kind);
      if (!consumers.every((each) => each !== undefined)) return false;
      const delivered = consumers.reduce((sum, each) => sum + each.delivered.consumer_seq, 0);
      first ??= delivered;
      if (delivered > first || consumers.some(({ num_waiting }) => num_waiting > 0)) return true;
      if (look === LOOKS.count) return false;
      await sleep(LOOKS.everyMs);
    }
  }

  async #check(): Promise<HealthReason[]> {
    const { layout } = this.#streams;
    const own = [...this.#served.keys()].flatMap((kind) =>
      STORES.map((store) => layout.stream(store, `${kind}.*`)),
    );
    const others = [...this.#addressed].map((kind) => layout.stream("inbox", `${kind}.*`));
    const names = new Set([...own, ...others, layout.stream("shared", "*.*")]);
    const checks = [
      ...[...names].map((name) => this.#checkStream(name, { mustExist: own.includes(name) })),
      ...[...this.#served].map(([kind, pullers]) => this.#checkWorker(kind, pullers)),
      this.#checkRoom(),
    ];
    const found = await Promise.all(checks.map((check) => check.catch(reasonFor)));
    if (this.#denied && Date.now() - this.#denied.at < DENIED_MS) found.push(reasonFor(this.#denied.error));
    return found.flatMap((reason) => reason ?? []);
  }

  async #checkStream(name: string, { mustExist }: { mustExist: boolean }): Promise<HealthReason | undefined> {
    const info = await this.#ask<StreamInfo>(`STREAM.INFO.${name}`, `read the state of ${name}`);
    if (!info) {
      const message = `The stream ${name} has been deleted. Restore it from a backup.`;
      return mustExist ? { code: "bus_failed", message } : undefined;
    }
    if (!hasQuorum(info)) {
      const message = `The stream ${name} has no leader, or too few of its servers. Check that they are up.`;
      return { code: "bus_unreachable", message };
    }
    const { config, state } = info;
    const margin = Math.min(this.#streams.largestBody, config.max_bytes / 20);
    const isAtLimit =
      (config.max_bytes > 0 && state.bytes > config.max_bytes - margin) ||
      (config.max_msgs > 0 && state.messages >= config.max_msgs);
    if (!isAtLimit) return undefined;
    return { code: "bus_full", message: `The stream ${name} is full. Delete agents, or raise its limit.` };
  }

  async #checkWorker(kind: string, pullers: readonly Pulling[]): Promise<HealthReason | undefined> {
    const consumers = await this.#consumers(kind);
    const cause =
      (consumers.includes(undefined) &&
        "Its consumer has been deleted. Restart the worker to make it anew.") ||
      (consumers.some((each) => each?.paused) && "Its consumer is paused. Resume that.") ||
      pullers.map((puller) => puller.problem()).find(Boolean);
    if (!cause) return undefined;
    return { code: "worker_stalled", kind, message: `This worker takes no events for "${kind}". ${cause}` };
  }

  /** No request tells whether a server has room. So once it has refused a write, an empty one finds out. */
  async #checkRoom(): Promise<HealthReason | undefined> {
    const streams = this.#streams;
    const { fault, lastRefused } = this.#fullStore;
    if (fault) throw fault;
    if (!lastRefused) return undefined;
    const agent = `${lastRefused.store === "shared" ? "health" : kindOf(lastRefused.agent)}.%probe` as const;
    const probe: Place =
      lastRefused.store === "shared"
        ? { store: "shared", agent, subject: streams.layout.own("shared", agent) }
        : { store: "blobs", agent, subject: `${streams.layout.own("blob", agent)}.probe` };
    try {
      await streams.remove(probe, (await streams.publishOnce(probe, new Uint8Array())).seq);
    } catch (error) {
      if (isFull(error) || isPassing(error)) throw explainFailure("write to JetStream", error);
    }
    this.#fullStore.hasRoom();
    return undefined;
  }

  #consumers(kind: string): Promise<(ConsumerInfo | undefined)[]> {
    return Promise.all(
      (["inbox", "alarms"] as const).map((store) => {
        const name = this.#streams.layout.stream(store, `${kind}.*`);
        return this.#ask<ConsumerInfo>(`CONSUMER.INFO.${name}.${CONSUMER}`, `read the consumer of ${name}`);
      }),
    );
  }

  /** One attempt. It resolves with nothing if there is no such stream or consumer. */
  async #ask<Answer>(request: string, doing: string): Promise<Answer | undefined> {
    try {
      return await this.#streams.api<Answer>(request);
    } catch (error) {
      const code = apiCodeOf(error);
      if (code === API.noStream || code === API.noConsumer) return undefined;
      if (!isPassing(error)) throw explainFailure(doing, error);
      this.#link.doubt();
      const problem =
        "JetStream does not answer. Check that it is enabled, and that most of its servers are up.";
      throw new SafepointError("bus_unreachable", problem, { cause: error });
    }
  }
}

/** A leader that has lost its followers takes ten seconds or more to step down, and stores nothing meanwhile. */
function hasQuorum({ cluster, config }: StreamInfo): boolean {
  if (!cluster) return true;
  const { leader, replicas = [] } = cluster;
  const heard = replicas.filter(({ offline, active }) => !offline && millis(active) < SILENT_REPLICA_MS);
  return Boolean(leader) && 1 + heard.length > config.num_replicas / 2;
}
