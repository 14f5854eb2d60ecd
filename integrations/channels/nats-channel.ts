import { randomUUID } from "node:crypto";
import { z } from "zod";
import { importCommonJs } from "../../base/bundling.ts";
import { sleep } from "../../base/clock.ts";
import { textIn } from "../../base/text.ts";
import { readOptions } from "../../base/validation.ts";
import {
  apiPrefixOf,
  type JetStreamPlace,
  jetStreamPlaceShape,
  ONE_PLACE,
  withClientOptions,
} from "../../bus/nats/client-options.ts";
import type { Heard } from "../../bus/nats/listen.ts";
import type { ClientOptions } from "../../bus/nats/nats-bus.ts";
import type { Channel, ChannelEvent, ChannelLink, ChannelOptions } from "../../plugins/channels/index.ts";
import { splitOptions } from "../../plugins/channels/index.ts";
import { underTrace } from "../telemetry/propagation.ts";
import { jsonIn, orEmpty } from "./payload.ts";
import { isPermanent, retryMs } from "./retry.ts";

/** Any other option goes to the `nats` client, as with `natsBus`: `servers`, `token`, `tls` and the rest. */
export interface NatsChannelOptions<Content = unknown>
  extends ChannelOptions<Content>,
    ClientOptions,
    JetStreamPlace {
  /** It may hold the wildcards `*` and `>`. */
  subject: string;
  /** A JetStream stream of yours that holds the subject. Without one, what is sent while no worker runs is lost. */
  stream?: string;
  /** With `stream`: what becomes of the messages that it holds on the very first run. Default: `skip`. */
  existing?: "skip" | "deliver";
  /** The queue group or durable consumer that the workers share. Default: `safepoint-` and the channel's name. */
  group?: string;
}

const CORE_ATTEMPTS = 5;

const nameSchema = z.string().regex(/^[^\s.*>/\\]+$/, "expected a name with no spaces, dots or wildcards");

const optionsSchema = withClientOptions({
  subject: z
    .string()
    .regex(/^(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)$/, 'expected one such as "orders.*" or "alerts.>"'),
  stream: nameSchema.optional(),
  existing: z.enum(["skip", "deliver"]).optional(),
  group: nameSchema.optional(),
  ...jetStreamPlaceShape,
})
  .refine(...ONE_PLACE)
  .refine(({ stream, existing }) => stream || !existing, "Give a stream with existing");

/**
 * Events from any NATS subject. Each message goes to one worker.
 *
 * The content is the payload: JSON if it parses, `{}` if it is empty, and otherwise text. Binary data becomes an
 * attachment. `source.subject` is the message's subject. A repeat is known by its subject and `Nats-Msg-Id`, or else by
 * its place in the stream.
 *
 * @example
 * natsChannel({ servers: "127.0.0.1:4222", subject: "orders.>", stream: "ORDERS", to });
 */
export function natsChannel<Content = unknown>(options: NatsChannelOptions<Content>): Channel<Content>;
export function natsChannel(options: NatsChannelOptions): Channel {
  const [common, { name = "nats", ...own }] = splitOptions(options);
  readOptions("natsChannel", optionsSchema, own);
  const {
    subject,
    stream,
    existing = "skip",
    group = `safepoint-${name}`,
    connection,
    domain,
    apiPrefix,
    ...client
  } = own;

  async function run(link: ChannelLink): Promise<void> {
    const { listen } = await importCommonJs(import("../../bus/nats/listen.ts"));
    await listen(
      { subject, stream, existing, group, connection, client, apiPrefix: apiPrefixOf({ domain, apiPrefix }) },
      {
        signal: link.signal,
        ready: () => link.ready(),
        down: (cause) => link.down?.(cause),
        report: (error) => link.report(error),
        hear: (message) => underTrace(message.trace, () => pass(message, link)),
      },
    );
  }

  return { name, ...common, run };
}

async function pass(message: Heard, link: ChannelLink): Promise<void> {
  const event = toEvent(message);
  const { stored } = message;
  for (let attempt = 1; ; attempt++) {
    try {
      await link.deliver(event);
      break;
    } catch (error) {
      link.report(error);
      if (isPermanent(error)) return stored?.discard();
      if (stored) return stored.retryAfter(retryMs(stored.deliveries));
      // Core NATS does not redeliver, so retry here. The attempts are limited, since other messages wait behind this
      // one.
      if (attempt === CORE_ATTEMPTS || link.signal.aborted) return;
      await sleep(link.clock, retryMs(attempt), link.signal).catch(() => {});
    }
  }
  message.confirm();
}

function toEvent({ subject, data, id = randomUUID() }: Heard): ChannelEvent {
  const about = { id: `${subject} ${id}`, source: { type: "nats", subject } };
  const text = textIn(data);
  if (text !== undefined) return { ...about, content: orEmpty(jsonIn(text) ?? text) };
  const attachments = [{ mediaType: "application/octet-stream", data }];
  return { ...about, content: { bytes: data.length }, attachments };
}
