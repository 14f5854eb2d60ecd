import { z } from "zod";
import { LANES } from "../base/address.ts";
import { FORMAT, laterFormatOf, readRecord } from "../base/format.ts";
import { jsonValue } from "../base/json.ts";
import { traceSchema } from "../base/trace.ts";
import type { JournalEntry } from "../machines/journal/commit.ts";
import { overviewSchema } from "../machines/needs.ts";
import type { BusMessage } from "./bus.ts";

export const journalEntrySchema = z.object({
  v: z.literal(FORMAT),
  cursor: z.int(),
  resting: z.boolean(),
  snapshot: z.boolean(),
  listed: z.boolean(),
  overview: overviewSchema.optional().catch(undefined),
  data: z.unknown(),
});

/**
 * A placeholder for a journal record that is lost or unreadable. Its `data` holds the format version that the record
 * claimed.
 */
export const unreadableEntry = (record?: unknown): JournalEntry => ({
  cursor: 0,
  resting: false,
  snapshot: false,
  listed: true,
  data: { v: laterFormatOf(record) },
});

/** Reads a stored journal record. It never throws, so that an agent with a bad one can still be deleted. */
export function parseEntry(text: string): JournalEntry {
  try {
    const record: unknown = JSON.parse(text);
    return journalEntrySchema.safeParse(record).data ?? unreadableEntry(record);
  } catch {
    return unreadableEntry();
  }
}

export const sharedSchema = z.object({ v: z.literal(FORMAT), value: jsonValue });

export const messageSchema = z.object({
  v: z.literal(FORMAT),
  lane: z.enum(LANES),
  id: z.string().optional(),
  body: z.string(),
  sentAt: z.number().optional(),
  trace: traceSchema.optional(),
});

/** Converts a message to JSON, for storing it anywhere but in a NATS inbox. */
export const packMessage = ({
  lane,
  id,
  body,
  trace,
  sentAt,
}: BusMessage): z.infer<typeof messageSchema> => ({
  v: FORMAT,
  lane,
  id,
  body: Buffer.from(body).toString("base64"),
  trace,
  sentAt,
});

export function unpackMessage(record: unknown): BusMessage {
  const { lane, id, body, trace, sentAt } = readRecord(messageSchema, record);
  return {
    lane,
    id,
    body: Buffer.from(body, "base64"),
    ...(trace && { trace }),
    ...(sentAt !== undefined && { sentAt }),
  };
}
