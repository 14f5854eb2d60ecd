// The version of stored records.

import type { z } from "zod";
import { SafepointError } from "./error.ts";
import { explain } from "./validation.ts";

/** The version that each stored record carries in `v`, but for the data of a journal entry. */
export const FORMAT = 1;

/** The format of what a journal entry holds. It added fields and types to format 1, which is therefore read as it is. */
export const NEWEST_FORMAT = 2;

export function laterFormatOf(record: unknown): number | undefined {
  const { v } = Object(record);
  return typeof v === "number" && v > NEWEST_FORMAT ? v : undefined;
}

/** Checks a stored record. One that a later release wrote is refused, never guessed at. */
export function readRecord<Schema extends z.ZodType>(schema: Schema, record: unknown): z.output<Schema> {
  const parsed = schema.safeParse(record);
  if (parsed.success) return parsed.data;
  const version = laterFormatOf(record);
  throw new SafepointError(
    "unreadable_journal",
    version
      ? `A stored record has format ${version}, and this release reads format ${NEWEST_FORMAT}. Upgrade Safepoint.`
      : `A stored record is damaged (${explain(parsed.error)}). Restore it from a backup.`,
  );
}
