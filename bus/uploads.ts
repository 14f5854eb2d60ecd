// A sender stores an event's attachments before the event. A delete between the two, or ahead of both, must spare them.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { AgentKey } from "../base/address.ts";
import { blobName } from "../base/attachment.ts";
import { within } from "../base/clock.ts";
import type { BusConnection, Lease } from "./bus.ts";
import { unreadMessages } from "./bus.ts";
import { decodeCommand } from "./command.ts";
import { decodeBody } from "./envelope.ts";

/** A sender whose note is older than this has died. */
const UPLOAD_MS = 600_000;
/** A store that is full keeps a note waiting, and must get to refuse the event. */
const NOTE_MS = 2000;

const noteSchema = z.object({ id: z.string(), at: z.number(), blobs: z.array(z.string()) });
const groupOf = (agent: AgentKey): string => `uploads ${agent}`;

/** Stores blobs under a note that they are wanted. Call what it returns once their event is stored, or has failed. */
export async function upload(
  bus: BusConnection,
  agent: AgentKey,
  blobs: readonly Uint8Array[],
): Promise<() => Promise<unknown>> {
  const id = randomUUID();
  const note = (value?: z.infer<typeof noteSchema>): Promise<unknown> =>
    within(NOTE_MS, bus.notes.set(groupOf(agent), id, value)).catch(() => {});
  await note({ id, at: Date.now(), blobs: blobs.map(blobName) });
  try {
    for (const blob of blobs) await bus.putBlob(agent, blob);
  } catch (error) {
    await note();
    throw error;
  }
  return () => note();
}

/** The blobs of the events after `cursor`, and of those on their way. */
export async function blobsToCome(bus: BusConnection, lease: Lease, cursor: number): Promise<Set<string>> {
  const names = new Set<string>();
  // The notes first: one is removed only when its event is in the inbox.
  for (const value of await bus.notes.values(groupOf(lease.agent))) {
    const note = noteSchema.safeParse(value).data;
    if (note && Date.now() - note.at > UPLOAD_MS)
      await bus.notes.set(groupOf(lease.agent), note.id, undefined);
    else for (const name of note?.blobs ?? []) names.add(name);
  }
  for await (const { lane, body } of unreadMessages(lease, cursor)) {
    const given = lane === "control" ? decodeCommand(body) : undefined;
    for (const name of given && "blobs" in given ? given.blobs : []) names.add(name);
    const decoded = lane === "control" ? undefined : decodeBody(body, { lane, id: "" });
    const attachments = decoded && "event" in decoded ? decoded.event.attachments : undefined;
    for (const attachment of attachments ?? []) if ("blob" in attachment) names.add(attachment.blob);
  }
  return names;
}
