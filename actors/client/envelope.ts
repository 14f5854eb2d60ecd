import { randomUUID } from "node:crypto";
import type { Lane } from "../../base/address.ts";
import type { Attachment } from "../../base/attachment.ts";
import { blobName } from "../../base/attachment.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { FROM_CHANNEL } from "../../base/from-channel.ts";
import { writeJson } from "../../base/json.ts";
import { jsonSchemaOf } from "../../base/schema/input-schema.ts";
import type { BusMessage } from "../../bus/bus.ts";
import { AGENT_MESSAGE_ID, CHANNEL_MESSAGE_ID, decodeBody, tooLarge } from "../../bus/envelope.ts";
import type { EventType, Strategy } from "../../machines/event.ts";
import type { Limits } from "../limits.ts";

/** An event as its sender writes it. On the wire it is the same object, as JSON. */
export interface Envelope {
  /** Text, or anything that has a JSON form. Only a cancel may leave it out, and is then a halt. */
  content?: unknown;
  /** The agent drops an event whose id it has seen. Default: a new one. */
  id?: string;
  /** Default: it follows from the method and the source. */
  type?: EventType;
  /** `user` (the default), `supervisor`, `agent` or `system`. Any other type is a third party. */
  source?: { type: string; [detail: string]: unknown };
  channel?: string;
  /** Shown to the model. `priority: "urgent"` preempts, and `target` names the event that a halt is for. */
  context?: { priority?: string; target?: string; [detail: string]: unknown };
  /**
   * Default: the routing rules choose. With `record` it wakes nobody, and the model reads it in its next turn.
   * It then settles at once as `answered`. Until it is read it can be replaced or expire, but does not settle again.
   */
  strategy?: Strategy;
  /**
   * It wakes nobody for this long, so that later events join it in one turn. At most 24 hours.
   * It joins any turn that comes sooner. The wait survives a restart, and ends early if the queue is full.
   */
  waitMs?: number;
  /**
   * A key. It takes the place of an unread event with the same key, `source` and `channel`, which settles as `expired`.
   * All of the `source`'s details must match, so put what changes in `content`. The end of a task is never replaced.
   */
  replaces?: string;
  /** For a halt: an event's id. If the model has not read that event, only it is removed, and other work goes on. */
  withdraws?: string;
  /** If the model has not read it by then, it settles as `expired`. */
  expiresAt?: Date | string;
  /** Merged into the agent's metadata when the model reads the event. `null` removes a key. */
  metadata?: Record<string, unknown>;
  /** A Standard Schema or a JSON Schema, which the answer must match. */
  output?: object;
  /** It reports on a deferred task, by that call's id. A `status` other than `running` (the default) ends it. */
  task?: string | { id: string; status?: "running" | "completed" | "failed" | "cancelled" };
  /** Only the runtime sets it, for a channel that the agent has subscribed itself to. */
  subscribed?: boolean;
  /** Only the runtime sets it, for an event that found the agent by its declared address. */
  addressedTo?: string;
  /** Images reach the model. Bytes are stored beside the event. */
  attachments?: readonly (Attachment | { mediaType: string; name?: string; data: Uint8Array })[];
}

/** A message, with the bytes of its attachments. */
export type MessageWithBlobs = BusMessage & { blobs?: readonly Uint8Array[] };

export interface PreparedMessage {
  id: string;
  /** Whether the sender chose the id, and so wants to know if the agent has seen it. */
  mayRepeat: boolean;
  write(): MessageWithBlobs;
}

const refuse = (problem: string): never => {
  throw new SafepointError("invalid_event", problem);
};

/** Checks an envelope as the agent will, so that its sender hears of a mistake at once. */
export function prepareMessage(envelope: Envelope, to: { lane: Lane; limits: Limits }): PreparedMessage {
  const { lane, limits } = to;
  const blobs: Uint8Array[] = [];
  // Whatever is amiss with these passes through, for the envelope's schema to name.
  const toBlob = (attachment: NonNullable<Envelope["attachments"]>[number]): Attachment => {
    if (!("data" in Object(attachment))) return attachment as Attachment;
    const { data, ...about } = attachment as Extract<typeof attachment, { data: unknown }>;
    if (!(data instanceof Uint8Array)) refuse("An attachment's data must be a Uint8Array or a Buffer.");
    if (data.length > limits.attachmentBytes) {
      refuse(
        `An attachment takes ${data.length} bytes, over ${limits.attachmentBytes} (limits.attachmentBytes).`,
      );
    }
    blobs.push(data);
    return { ...about, blob: blobName(data) };
  };
  const attachments = Array.isArray(envelope.attachments)
    ? envelope.attachments.map(toBlob)
    : envelope.attachments;
  // JSON would write an invalid date as null, which means "never".
  const expiresAt =
    envelope.expiresAt instanceof Date ? (envelope.expiresAt.toJSON() ?? "invalid") : envelope.expiresAt;

  const body = isPlainText(envelope)
    ? Buffer.from(envelope.content)
    : toJson({ ...envelope, attachments, expiresAt, output: describeOutput(envelope.output) });
  if (body.length > limits.eventBytes) refuse(tooLarge(body.length, limits.eventBytes));
  const fallback = randomUUID();
  const decoded = decodeBody(body, { lane, id: fallback });
  if ("problem" in decoded) refuse(decoded.problem);
  const { id } = decoded;
  if (FROM_CHANNEL in envelope)
    return { id, mayRepeat: false, write: () => ({ lane, body, id: CHANNEL_MESSAGE_ID + id, blobs }) };
  return { id, mayRepeat: id !== fallback, write: () => ({ ...withIdHeader({ lane, body }, id), blobs }) };
}

/** The id goes beside the body too, for when the agent refuses to read that. A header cannot hold every id. */
export const withIdHeader = (message: BusMessage, id: string): BusMessage =>
  /^[!-~]+$/.test(id) && !id.startsWith(AGENT_MESSAGE_ID) && !id.startsWith(CHANNEL_MESSAGE_ID)
    ? { ...message, id }
    : message;

/** Text that means the same without an envelope around it, which neither side then has to check. */
const isPlainText = (envelope: Envelope): envelope is { content: string } =>
  typeof envelope.content === "string" &&
  Object.keys(envelope).length === 1 &&
  /^[^\s{]/.test(envelope.content) &&
  envelope.content.isWellFormed();

function describeOutput(schema: object | undefined): object | undefined {
  try {
    return schema && Object(schema) === schema ? jsonSchemaOf(schema) : schema;
  } catch (error) {
    return refuse(`The output cannot be described to a model: ${messageOf(error)}.`);
  }
}

function toJson(envelope: object): Uint8Array {
  try {
    return Buffer.from(writeJson(envelope));
  } catch (error) {
    return refuse(`The event has no JSON form: ${messageOf(error)}`);
  }
}
