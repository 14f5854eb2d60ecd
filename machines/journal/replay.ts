import type { AgentKey } from "../../base/address.ts";
import { readRecord } from "../../base/format.ts";
import type { Json } from "../../base/json.ts";
import type { Fingerprint } from "../../base/masking/fingerprints.ts";
import { nothingSpent, type Spent } from "../budget.ts";
import { type AgentState, newContext, type StoredContext, storedContextSchema } from "../context.ts";
import type { Output } from "../output.ts";
import { applyPatches, type Patch } from "../patch.ts";
import { bytesIn } from "../size.ts";
import { Trajectory } from "../trajectory.ts";
import type { Commit, JournalEntry, Outbox } from "./commit.ts";
import { commitSchema } from "./commit.ts";

/** The ids of the newest events, and where each one's outcome is. */
class SeenIds {
  readonly #settledAt = new Map<string, number>();
  readonly #receipts = new Map<string, number>();
  readonly #limit: number;
  /** It stays at the oldest id. A new iterator would first step over all the deleted ones. */
  #byAge: Iterator<string, undefined> | undefined;

  constructor(limit: number) {
    this.#limit = limit;
  }

  has(id: string): boolean {
    return this.#settledAt.has(id);
  }

  /** Whether it has the id, or may have forgotten it. */
  mayHaveHad(id: string): boolean {
    return this.has(id) || this.#settledAt.size >= this.#limit / 2;
  }

  /** The `seq` of the event's `settled` output, if it has one. */
  settledAt(id: string): number | undefined {
    return this.#settledAt.get(id) || undefined;
  }

  /** The `seq` of the inbox message that brought the event: 0 if that is not known, and nothing for a new id. */
  receiptOf(id: string): number | undefined {
    return this.has(id) ? (this.#receipts.get(id) ?? 0) : undefined;
  }

  /** A rejected event never gets an `input`, so its sender may mend it and use the id again. */
  note(output: Output): void {
    if (output.type === "input") this.set(output.id, 0, output.receipt);
    if (output.type === "settled" && output.status !== "rejected") this.set(output.id, output.seq);
    if (output.type === "rewind") for (const id of output.ids) this.#delete(id);
  }

  set(id: string, settledAt: number, receipt?: number): void {
    if (receipt) this.#receipts.set(id, receipt);
    this.#settledAt.set(id, settledAt);
    if (this.#settledAt.size <= this.#limit) return;
    this.#byAge ??= this.#settledAt.keys();
    this.#delete(this.#byAge.next().value ?? id);
  }

  #delete(id: string): void {
    this.#settledAt.delete(id);
    this.#receipts.delete(id);
  }

  clear(): void {
    this.#settledAt.clear();
    this.#receipts.clear();
  }

  toArray(): [string, number, number][] {
    return Array.from(this.#settledAt, ([id, settledAt]) => [id, settledAt, this.#receipts.get(id) ?? 0]);
  }
}

/** An agent as its journal has it. */
export interface RestoredState {
  state: AgentState;
  context: StoredContext;
  trajectory: Trajectory;
  seen: SeenIds;
  cursor: number;
  seq: number;
  spent: Spent;
  lineage: Json | undefined;
  fingerprints: readonly Fingerprint[];
  /** Every child that it has had, so that they can be deleted with it. */
  children: Set<AgentKey>;
  /** What the last owner may not have sent. */
  outbox: Outbox;
  /** Entries since the last snapshot. */
  length: number;
  /** The size of the events in those entries. */
  eventBytes: number;
  /** Why the journal could not be read, until a reset or a delete replaces it. The rest is then what could be saved. */
  damage?: string | undefined;
}

export const eventBytesIn = (outputs: readonly Output[]): number =>
  outputs.reduce((sum, output) => sum + (output.type === "input" ? bytesIn(output.event) : 0), 0);

export function contextAfter(commits: readonly { context: Patch }[]): StoredContext {
  const patches = commits.map(({ context }) => context);
  return readRecord(storedContextSchema, applyPatches(newContext(), patches));
}

export function replayJournal(journal: readonly JournalEntry[], rememberedIds: number): RestoredState {
  const commits = journal.map(({ data }) => readRecord(commitSchema, data));
  return {
    ...replay(commits, rememberedIds),
    context: contextAfter(commits),
    cursor: journal.at(-1)?.cursor ?? 0,
  };
}

export function replay(
  commits: readonly Partial<Commit>[],
  rememberedIds: number,
): Omit<RestoredState, "context" | "cursor"> {
  const trajectory = new Trajectory();
  const seen = new SeenIds(rememberedIds);
  const children = new Set<AgentKey>();
  for (const commit of commits) {
    for (const child of commit.children ?? []) children.add(child);
    for (const { to, spawns } of commit.mail ?? []) if (spawns) children.add(to);
    for (const entry of commit.entries ?? []) trajectory.add(entry);
    for (const [id, settledAt, receipt] of commit.seen ?? []) seen.set(id, settledAt, receipt);
    for (const output of commit.outputs ?? []) seen.note(output);
  }
  const {
    state = "idle",
    seq = 0,
    outputs = [],
    mail = [],
    erase,
    spent = nothingSpent(),
  } = commits.at(-1) ?? {};
  return {
    state,
    trajectory,
    seen,
    seq,
    spent,
    lineage: commits.findLast(({ lineage }) => lineage)?.lineage,
    fingerprints: commits.findLast(({ fingerprints }) => fingerprints)?.fingerprints ?? [],
    children,
    outbox: { updates: outputs, mail, erase },
    length: commits.length,
    eventBytes: eventBytesIn(commits.flatMap(({ outputs = [] }) => outputs)),
  };
}
