import { setImmediate as breathe } from "node:timers/promises";
import { z } from "zod";
import { spentSchema } from "../actors/agent/budget.ts";
import type { JournalEntry } from "../bus/bus.ts";
import { FORMAT, readRecord } from "../bus/format.ts";
import { newContext, type StoredContext, stateSchema, storedContextSchema } from "../machines/context.ts";
import { type Entry, entrySchema } from "../machines/entry.ts";
import { outputSchema } from "../machines/output.ts";
import { applyPatches, patchSchema } from "../machines/patch.ts";

/** The part of a journal entry that the page shows. */
const commitSchema = z.object({
  v: z.literal(FORMAT),
  at: z.iso.datetime(),
  state: stateSchema,
  context: patchSchema,
  entries: z.array(entrySchema),
  outputs: z.array(outputSchema),
  spent: spentSchema,
  seq: z.int(),
});
export type Commit = z.infer<typeof commitSchema>;

const SLICE = 100;

/** It pauses between slices, since agents may be running in this process. */
export async function readCommits(journal: readonly JournalEntry[]): Promise<Commit[]> {
  const commits: Commit[] = [];
  for (const { data } of journal) {
    if (commits.push(readRecord(commitSchema, data)) % SLICE === 0) await breathe();
  }
  return commits;
}

export function contextAfter(commits: readonly Commit[]): StoredContext {
  const patches = commits.map(({ context }) => context);
  return readRecord(storedContextSchema, applyPatches(newContext(), patches));
}

/** What `Trajectory.entries` would be, without the cost of rendering each one. */
export function entriesAfter(commits: readonly Commit[]): Entry[] {
  let entries: Entry[] = [];
  for (const commit of commits) {
    for (const entry of commit.entries) {
      if (entry.type === "reset") entries = [];
      else if (entry.type === "summary" && entry.replaces > 0) {
        entries = [{ ...entry, replaces: 0 }, ...entries.slice(entry.replaces)];
      } else entries.push(entry);
    }
  }
  return entries;
}

/** The start of a text, on one line. */
export function excerpt(text: string, length = 160): string {
  const start = text.slice(0, length).replace(/\s+/g, " ").toWellFormed();
  return text.length > length ? `${start}…` : start;
}
