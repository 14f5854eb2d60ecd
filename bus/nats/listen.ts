import { once } from "node:events";
import { Readable } from "node:stream";
import {
  AckPolicy,
  type ConnectionOptions,
  type Consumer,
  DeliverPolicy,
  Events,
  type Msg,
  type NatsConnection,
  nanos,
} from "nats";
import { SafepointError } from "../../base/error.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import { briefly, checkConnection, dial } from "./dial.ts";
import { API, apiCodeOf, explainFailure } from "./errors.ts";
import { headersOf, traceIn } from "./headers.ts";
import { watch } from "./link.ts";

export interface Source {
  subject: string;
  /** The queue group, or the durable consumer. */
  group: string;
  stream?: string;
  existing: "skip" | "deliver";
  apiPrefix: string;
  connection?: NatsConnection;
  client: ConnectionOptions;
}

export interface Heard {
  subject: string;
  data: Uint8Array;
  /** The publisher's `Nats-Msg-Id`, or else the place in the stream, if there is one. */
  id: string | undefined;
  trace: TraceHeaders | undefined;
  /** Answers a request, or acknowledges a stream's message. */
  confirm(): void;
  /** Only a stream can take a message back. */
  stored?: { deliveries: number; retryAfter(ms: number): void; discard(): void };
}

export interface Listener {
  signal: AbortSignal;
  ready(): void;
  /** The connection is lost. `ready` is called again when it is back. */
  down(cause: string): void;
  /** Called for one message at a time. A rejection ends the listening. */
  hear(message: Heard): Promise<void>;
  report(error: unknown): void;
}

const ACK_WAIT_MS = 10_000;
const FETCH = { max_messages: 32, expires: 5000 };
const LONGEST_BACKLOG = 10_000;

/** Takes this worker's share of a subject's messages, until the signal aborts or the source fails. */
export async function listen(source: Source, listener: Listener): Promise<void> {
  const nats = source.connection ?? (await dial(source.client));
  const stopWatching = watch(nats, ({ type, data }) => {
    if (type === Events.Disconnect) listener.down(`It has lost the connection to NATS at ${data}.`);
    if (type === Events.Reconnect) listener.ready();
  });
  try {
    if (source.stream === undefined) await subscribe(nats, source, listener);
    else await consume(await openConsumer(checkConnection(nats), source.stream, source), listener);
  } catch (error) {
    throw explainFailure(`listen to ${source.subject}`, error);
  } finally {
    stopWatching();
    await briefly(nats.flush());
    if (!source.connection) await nats.close();
  }
}

async function subscribe(
  nats: NatsConnection,
  { subject, group }: Source,
  listener: Listener,
): Promise<void> {
  const { signal } = listener;
  // We keep our own backlog. The client's queue has no limit, and cannot be shortened while a message is being
  // handled.
  const backlog = new Readable({ objectMode: true, read() {} });
  let dropped = 0;
  let refusal: Error | undefined;
  const subscription = nats.subscribe(subject, {
    queue: group,
    callback(error, message) {
      if (error) refusal = error;
      else backlog.push(message);
      if (backlog.readableLength > LONGEST_BACKLOG && backlog.read()) dropped++;
    },
  });
  void subscription.closed.then(() => backlog.push(null));
  const stopped = signal.aborted ? Promise.resolve() : once(signal, "abort");
  void stopped.then(() => briefly(subscription.drain())).then(() => subscription.unsubscribe());
  try {
    await Promise.race([nats.flush(), stopped]);
    if (!subscription.isClosed()) listener.ready();
    for await (const message of backlog as AsyncIterable<Msg>) {
      if (dropped > 0) {
        const problem = `Dropped ${dropped} messages on ${subject}, which came too fast. Use a stream.`;
        listener.report(new SafepointError("bus_failed", problem));
        dropped = 0;
      }
      await listener.hear({
        subject: message.subject,
        data: message.data,
        id: headersOf(message)?.get("Nats-Msg-Id") || undefined,
        trace: traceIn(message),
        confirm: () => void message.respond('{"stored":true}'),
      });
    }
    if (!signal.aborted) throw refusal ?? new Error("the connection was closed");
  } finally {
    subscription.unsubscribe();
  }
}

async function openConsumer(nats: NatsConnection, stream: string, source: Source): Promise<Consumer> {
  const { subject, group, existing, apiPrefix } = source;
  const { consumers } = await nats.jetstreamManager({ apiPrefix, checkAPI: false });
  const { config } = await consumers.info(stream, group).catch((cause) => {
    if (apiCodeOf(cause) === API.noStream) {
      throw new SafepointError("invalid_config", `There is no stream ${stream}. Create it first.`, { cause });
    }
    if (apiCodeOf(cause) !== API.noConsumer) throw cause;
    return consumers.add(stream, {
      durable_name: group,
      filter_subject: subject,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      deliver_policy: existing === "deliver" ? DeliverPolicy.All : DeliverPolicy.New,
    });
  });
  if (config.filter_subject !== subject) {
    const problem = `The consumer ${group} of ${stream} reads another subject than ${subject}.`;
    throw new SafepointError("invalid_config", `${problem} Delete it, or give natsChannel another group.`);
  }
  return nats.jetstream({ apiPrefix }).consumers.get(stream, group);
}

async function consume(consumer: Consumer, { signal, ready, hear }: Listener): Promise<void> {
  ready();
  while (!signal.aborted) {
    const messages = await consumer.fetch(FETCH);
    const stop = (): void => messages.stop();
    signal.addEventListener("abort", stop);
    if (signal.aborted) stop();
    try {
      for await (const message of messages) {
        if (signal.aborted) {
          message.nak();
          continue;
        }
        const { streamSequence, timestampNanos, redeliveryCount } = message.info;
        await hear({
          subject: message.subject,
          data: message.data,
          // The time tells apart the sequences of a stream that was made anew.
          id: headersOf(message)?.get("Nats-Msg-Id") || `${streamSequence}@${timestampNanos}`,
          trace: traceIn(message),
          confirm: () => message.ack(),
          stored: {
            deliveries: redeliveryCount,
            retryAfter: (ms) => message.nak(ms),
            discard: () => message.term(),
          },
        });
      }
    } finally {
      signal.removeEventListener("abort", stop);
    }
  }
}
