import { randomUUID } from "node:crypto";
import type { StreamConfig, StreamInfo } from "nats";
import { RETAINED_OUTPUTS } from "../bus.ts";
import { API, apiCodeOf, tryAgain } from "./errors.ts";
import { consumerConfig } from "./layout.ts";
import type { NatsBusOptions } from "./nats-bus.ts";
import type { Streams } from "./streams.ts";

type Settings = Pick<NatsBusOptions, "replicas" | "retainOutputs">;

/** Makes a kind's streams and consumer where they are missing. Returns its inbox's identity. */
export async function provision(streams: Streams, kind: string, settings: Settings): Promise<string> {
  const { inbox, journal, outputs, blobs, alarms } = streams.layout.streamConfigs(kind);
  const copies = settings.replicas ? { num_replicas: settings.replicas } : {};
  const retention = settings.retainOutputs ? { max_msgs_per_subject: settings.retainOutputs } : {};
  await Promise.all([
    ensure(streams, journal, copies),
    ensure(streams, blobs, copies),
    ensure(streams, alarms, copies),
    ensure(streams, { ...outputs, max_msgs_per_subject: RETAINED_OUTPUTS }, { ...copies, ...retention }),
  ]);
  // The inbox comes last, so that no event is accepted for a kind that could not be set up.
  const { config } = await ensure(streams, { ...inbox, description: randomUUID() }, copies);
  for (const { name } of [inbox, alarms]) {
    await streams.persist(`create the consumer of ${name}`, () =>
      streams.manager.consumers.add(name, { ...consumerConfig }),
    );
  }
  return inboxIdOf(config);
}

export const provisionShared = (streams: Streams, { replicas }: Settings): Promise<StreamInfo> =>
  ensure(streams, streams.layout.sharedConfig(), replicas ? { num_replicas: replicas } : {});

/** It tells an inbox from one made anew. Unlike its creation time, it survives a backup and a restore. */
export const inboxIdOf = (inbox: StreamConfig): string => inbox.description ?? "";

/** A stream that exists keeps its configuration, but for the settings that the developer has given. */
function ensure(
  streams: Streams,
  defaults: Partial<StreamConfig> & { name: string },
  given: Partial<StreamConfig>,
): Promise<StreamInfo> {
  const { manager, nats } = streams;
  return streams.persist(`set up the stream ${defaults.name}`, async () => {
    const info = await manager.streams.info(defaults.name).catch((error: unknown) => {
      if (apiCodeOf(error) !== API.noStream) throw error;
      const config = { num_replicas: nats.info?.cluster ? 3 : 1, ...defaults, ...given };
      return manager.streams.add(config).catch((refusal: unknown) => {
        // Another worker has made it first.
        throw apiCodeOf(refusal) === API.nameInUse ? tryAgain() : refusal;
      });
    });
    const differs = Object.entries(given).some(
      ([key, value]) => info.config[key as keyof StreamConfig] !== value,
    );
    return differs ? manager.streams.update(defaults.name, given) : info;
  });
}
