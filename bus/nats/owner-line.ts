import type { Msg, Subscription } from "nats";
import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { LANES } from "../../base/address.ts";
import { decodeJson, encodeJson } from "./encoding.ts";
import { explainFailure, isPassing } from "./errors.ts";
import type { Streams } from "./streams.ts";

const ANSWER_MS = 1000;

const deliverySchema = z.object({
  seq: z.int(),
  lane: z.enum(LANES),
  ack: z.string(),
  repeated: z.boolean(),
});
/** An inbox message that the consumer gave to some worker, and the subject that acknowledges it. */
export type Delivery = z.infer<typeof deliverySchema>;

/** What travels on an agent's owner subject, which only its owner listens to. */
export const ownerMessageSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("deliveries"), deliveries: z.array(deliverySchema) }),
  z.object({ type: z.literal("question"), question: z.unknown() }),
  // Answered once the outputs that the owner has sent are stored.
  z.object({ type: z.literal("outputs") }),
  z.object({ type: z.literal("claimed"), seq: z.int() }),
]);
export type OwnerMessage = z.infer<typeof ownerMessageSchema>;

/** The owner's answer, or `undefined` if there is no owner, or none that answers in time. */
export async function callOwner(
  { nats, layout }: Streams,
  agent: AgentKey,
  { message, timeout = ANSWER_MS }: { message: OwnerMessage; timeout?: number },
): Promise<unknown> {
  try {
    return decodeJson(
      (await nats.request(layout.own("owner", agent), encodeJson(message), { timeout })).data,
    );
  } catch (error) {
    if (isPassing(error)) return undefined;
    throw explainFailure(`reach the owner of ${agent}`, error);
  }
}

/** Publishes with no acknowledgement. The message may be lost, and the bus repeats whatever depends on it. */
export function notify({ nats }: Streams, subject: string, body: Uint8Array | string): void {
  if (!nats.isClosed() && !nats.isDraining()) nats.publish(subject, body);
}

export function subscribe(
  { nats }: Streams,
  subject: string,
  {
    onMessage,
    report,
    queue,
  }: { onMessage(message: Msg): void; report(error: unknown): void; queue?: string },
): Subscription {
  return nats.subscribe(subject, {
    queue,
    callback: (error, message) =>
      error ? report(explainFailure(`subscribe to ${subject}`, error)) : onMessage(message),
  });
}

export const ACK = "+ACK";
export const IN_PROGRESS = "+WPI";
export const REDELIVER = "-NAK";
