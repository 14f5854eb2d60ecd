// How a bus finds agents without reading them all. Only what is rare is marked, so a plain step writes no mark.
import type { AgentKey } from "../base/address.ts";
import type { JournalEntry } from "../machines/journal/commit.ts";
import { type Need, needSchema } from "../machines/needs.ts";

/** `paused` is for an agent that has rested in the middle of its turn, as it does to wait for an approval. */
export type Mark = Need | "paused";

export const MARKS: readonly Mark[] = [...needSchema.options, "paused"];

/** The keys of one kind that start with `prefix`, which includes the kind, and that sort behind `after`. */
export interface KeyRange {
  prefix: AgentKey;
  after?: AgentKey | undefined;
}

/** What the newest entry of a journal says, besides its data. */
export type Newest = Pick<JournalEntry, "listed" | "overview">;

/** A bus's lists of agents. A list may name agents that do not belong on it, but leaves none out. */
export interface Catalog {
  /** In the order of their keys. `active` agents are those that are not idle. */
  keys(list: "all" | "active" | Need, range: KeyRange): AsyncIterable<AgentKey>;
  newest(agent: AgentKey): Promise<Newest>;
  /** False for a kind that an earlier release has served, until `complete` is called. That wrote no marks. */
  isComplete(kind: string): Promise<boolean>;
  mark(agent: AgentKey, marks: readonly Mark[]): Promise<void>;
  complete(kind: string): Promise<void>;
}

/** `paused` stays until the agent is idle, so that a search cannot miss one that rests and wakes meanwhile. */
function marksOf({ listed, resting, overview }: JournalEntry, before: readonly Mark[]): readonly Mark[] {
  if (!listed || !overview) return [];
  const isPaused = overview.state !== "idle" && (resting || before.includes("paused"));
  return isPaused ? [...overview.needs, "paused"] : overview.needs;
}

export interface MarkChanges {
  marks: readonly Mark[] | undefined;
  added: readonly Mark[];
  removed: readonly Mark[];
}

/** `before` is absent if the marks are not known, as those of an agent that an earlier release wrote last. */
export function changeMarks(before: readonly Mark[] | undefined, entry: JournalEntry): MarkChanges {
  if (!entry.overview) return { marks: before, added: [], removed: [] };
  const marks = marksOf(entry, before ?? ["paused"]);
  return {
    marks,
    added: marks.filter((mark) => !before?.includes(mark)),
    removed: (before ?? MARKS).filter((mark) => !marks.includes(mark)),
  };
}

/** The marks of an agent that has just been loaded. One in the middle of a turn may or may not have paused. */
export function knownMarks({ listed, overview }: Newest): readonly Mark[] | undefined {
  if (!listed) return [];
  return overview?.state === "idle" ? overview.needs : undefined;
}

export const sortedWithin = (keys: readonly AgentKey[], { prefix, after }: KeyRange): AgentKey[] =>
  keys
    .filter((key) => key.startsWith(prefix) && (after === undefined || key > after))
    .sort()
    .filter((key, index, sorted) => key !== sorted[index - 1]);
