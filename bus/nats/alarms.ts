import type { JsMsg } from "nats";
import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { readRecord } from "../../base/format.ts";
import type { BusMessage, Host } from "../bus.ts";
import { packMessage, unpackMessage } from "../format.ts";
import { Delayed } from "./delayed.ts";
import { decodeJson, encodeJson } from "./encoding.ts";
import type { Post } from "./post.ts";
import { type Puller, pull } from "./puller.ts";
import type { Streams } from "./streams.ts";

export async function scheduleMessage(
  streams: Streams,
  agent: AgentKey,
  alarm: { message: BusMessage; at: number },
): Promise<void> {
  const place = { store: "alarms", agent, subject: streams.layout.own("alarm", agent) } as const;
  await streams.publish(place, encodeJson({ ...packMessage(alarm.message), at: alarm.at }));
}

/**
 * Moves a kind's scheduled messages to their inboxes. JetStream does the timing: an alarm that is delivered early is
 * put back with a delay.
 */
export function deliverAlarms(
  streams: Streams,
  options: Host & { kind: string; post: Post },
): Promise<Puller> {
  const { kind, post, clock, report } = options;
  const delivering = new Set<Promise<void>>();
  const delayed = new Delayed(streams.nats, clock);

  async function deliverIfDue(message: JsMsg): Promise<void> {
    const record = decodeJson(message.data);
    const remaining = readRecord(z.object({ at: z.number() }), record).at - clock.now();
    if (remaining > 0) return delayed.putBack(message, remaining);
    await post.send(streams.layout.parse(message.subject).agent, unpackMessage(record));
    message.ack();
  }

  return pull(streams, {
    stream: streams.layout.stream("alarms", `${kind}.*`),
    report,
    async ready() {
      await Promise.all(delivering);
      delayed.followClock();
    },
    onMessage(message) {
      const delivered: Promise<void> = deliverIfDue(message)
        .catch((error: unknown) => void (streams.nats.isClosed() || report(error)))
        .finally(() => delivering.delete(delivered));
      delivering.add(delivered);
    },
  });
}
