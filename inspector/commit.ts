import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { z } from "zod";
import { readRecord } from "../base/format.ts";
import type { Entry } from "../machines/entry.ts";
import type { JournalEntry } from "../machines/journal/commit.ts";
import { commitSchema } from "../machines/journal/commit.ts";

/** The part of a journal entry that the page shows. */
const shownSchema = commitSchema.pick({
  v: true,
  at: true,
  state: true,
  context: true,
  entries: true,
  outputs: true,
  spent: true,
  seq: true,
});
export type Commit = z.infer<typeof shownSchema>;

const SLICE = 100;

/** It pauses between slices, since agents may be running in this process. */
export async function readCommits(journal: readonly JournalEntry[]): Promise<Commit[]> {
  const commits: Commit[] = [];
  for (const { data } of journal) {
    if (commits.push(readRecord(shownSchema, data)) % SLICE === 0) await yieldToEventLoop();
  }
  return commits;
}

/** What `Trajectory.entries` would be, without the cost of rendering each one. */
export function entriesAfter(commits: readonly Commit[]): Entry[] {
  let entries: Entry[] = [];
  for (const commit of commits) {
    for (const entry of commit.entries) {
      if (entry.type === "reset") entries = [];
      else if (entry.type === "rewind") entries = entries.slice(0, entry.keep);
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
