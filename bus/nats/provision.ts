import { randomUUID } from "node:crypto";
import { StorageType, type StreamConfig, type StreamInfo } from "nats";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Host } from "../bus.ts";
import { DEFAULT_MAX_BYTES, NO_FILES, type Plan, planStreams, type Settings } from "./account.ts";
import { API, apiCodeOf, isFull, saidIn, tryAgain } from "./errors.ts";
import { consumerConfig } from "./layout.ts";
import type { Streams } from "./streams.ts";

type Config = Partial<StreamConfig> & { name: string };

/** The first release gave each stream of outputs this limit unasked. */
const OLD_LIMIT = 100_000;

interface Use {
  kind?: string;
  /** What the developer has given for this stream alone. */
  own?: Partial<StreamConfig>;
  through?: Streams;
}

/** Makes streams and consumers where they are missing, within what the account allows. */
export class Provisioner {
  readonly #streams: Streams;
  readonly #settings: Settings;
  readonly #host: Host;
  readonly #plans = new Map<string, Promise<Plan>>();
  #hasToldSize = false;

  constructor(streams: Streams, settings: Settings, host: Host) {
    this.#streams = streams;
    this.#settings = settings;
    this.#host = host;
  }

  /** Returns the identity of the kind's inbox. */
  async kind(kind: string): Promise<string> {
    const streams = this.#streams;
    const { inbox, journal, outputs, blobs, alarms } = streams.layout.streamConfigs(kind);
    await Promise.all([
      this.#ensure(journal, { kind }),
      this.#ensure(blobs, { kind }),
      this.#ensure(alarms, { kind }),
      this.#ensureOutputs(outputs, kind),
    ]);
    // The inbox comes last, so that no event is accepted for a kind that could not be set up.
    const { config } = await this.#ensure({ ...inbox, description: randomUUID() }, { kind });
    for (const { name } of [inbox, alarms]) {
      await streams.persist(`create the consumer of ${name}`, () =>
        streams.manager.consumers.add(name, { ...consumerConfig }),
      );
    }
    return inboxIdOf(config);
  }

  /** It is made at its first use, and waits through a fault for as long as that user's `streams` do. */
  shared(streams: Streams): Promise<StreamInfo> {
    return this.#ensure(streams.layout.sharedConfig(), { through: streams });
  }

  async #ensureOutputs(outputs: Config, kind: string): Promise<void> {
    const { retainOutputs } = this.#settings;
    const keep = (count?: number) =>
      this.#ensure(outputs, { kind, own: count ? { max_msgs_per_subject: count } : {} });
    const { config } = await keep(retainOutputs);
    if (retainOutputs || config.max_msgs_per_subject !== OLD_LIMIT) return;
    await keep(-1).catch((cause: unknown) => {
      const problem = `The stream ${config.name} still drops all but each agent's newest 100,000 outputs. ${messageOf(cause)}`;
      const remedy = `Or run: nats stream edit ${config.name} --max-msgs-per-subject=-1. To keep the limit, set retainOutputs.`;
      this.#host.report(new SafepointError("bus_failed", `${problem} ${remedy}`, { cause }));
    });
  }

  /** A stream that exists keeps its configuration, but for the settings that the developer has given. */
  #ensure(defaults: Config, { kind, own, through = this.#streams }: Use): Promise<StreamInfo> {
    const { name } = defaults;
    const { streams } = this.#streams.manager;
    const { replicas, maxBytes } = this.#settings;
    const given = {
      ...own,
      ...(replicas && { num_replicas: replicas }),
      ...(maxBytes && { max_bytes: maxBytes }),
    };
    return through.persist(`set up the stream ${name}`, async () => {
      const info = await streams.info(name).catch(async (error: unknown) => {
        if (apiCodeOf(error) !== API.noStream) throw error;
        const storage = this.#settings.storage === "memory" ? StorageType.Memory : StorageType.File;
        return this.#add({ ...(await this.#planned(kind)), storage, ...defaults, ...given });
      });
      const differs = Object.entries(given).some(
        ([key, value]) => info.config[key as keyof StreamConfig] !== value,
      );
      if (!differs) return info;
      if (maxBytes && maxBytes !== info.config.max_bytes && maxBytes < info.state.bytes) {
        const problem = `The stream ${name} holds ${info.state.bytes} bytes, and would drop some to fit in ${maxBytes}.`;
        throw new SafepointError("invalid_config", `${problem} Raise the maxBytes option of natsBus.`);
      }
      return streams.update(name, given).catch((error: unknown) => {
        throw explainNoRoom({ name, ...given }, error);
      });
    });
  }

  /** The host's kinds are planned together. Any other, as an import brings, is planned by itself. */
  #planned(kind: string | undefined): Promise<Plan> {
    const { kinds: own = [] } = this.#host;
    const kinds = kind === undefined || own.includes(kind) ? own : [kind];
    const key = kinds.join();
    const plan = this.#plans.get(key) ?? planStreams(this.#streams, kinds, this.#settings);
    this.#plans.set(key, plan);
    plan.catch(() => this.#plans.delete(key));
    return plan;
  }

  async #add(config: Config): Promise<StreamInfo> {
    try {
      const info = await this.#streams.manager.streams.add(config);
      if (config.max_bytes && !this.#settings.maxBytes) this.#tellSize(config.max_bytes);
      return info;
    } catch (error) {
      const code = apiCodeOf(error);
      // Another worker has made it first. An older server may then say that the account is at its limit.
      const exists = () => this.#streams.api(`STREAM.INFO.${config.name}`).then(Boolean, () => false);
      if (code === API.nameInUse || (code !== undefined && (await exists()))) throw tryAgain();
      if (code === API.notClustered && !this.#settings.replicas && config.num_replicas !== 1)
        return this.#add({ ...config, num_replicas: 1 });
      if (code === API.maxBytesRequired && !config.max_bytes)
        return this.#add({ ...config, max_bytes: DEFAULT_MAX_BYTES });
      throw explainNoRoom(config, error);
    }
  }

  #tellSize(bytes: number): void {
    if (this.#hasToldSize) return;
    this.#hasToldSize = true;
    this.#host.inform?.(
      `This NATS account needs a size for each stream, so each new one holds up to ${bytes} bytes. The maxBytes option of natsBus changes that.`,
    );
  }
}

/** The usual remedy for a full store, to delete agents, does not help here. */
function explainNoRoom({ name, max_bytes, storage }: Config, error: unknown): unknown {
  if (!isFull(error) && !/insufficient storage/i.test(saidIn(error))) return error;
  const remedy = max_bytes
    ? `Each stream reserves ${max_bytes} bytes. Lower the maxBytes option of natsBus, or raise the limit of the account or the server.`
    : `The store is full, or has a limit of 0. Make room, or raise its limit.${storage === StorageType.File ? ` If it is for memory alone: ${NO_FILES}` : ""}`;
  return new SafepointError("bus_full", `Could not set up the stream ${name}: ${saidIn(error)}. ${remedy}`, {
    cause: error,
  });
}

/** It tells an inbox from one made anew. Unlike its creation time, it survives a backup and a restore. */
export const inboxIdOf = (inbox: StreamConfig): string => inbox.description ?? "";
