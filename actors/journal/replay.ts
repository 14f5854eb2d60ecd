import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { type Fingerprint, fingerprintSchema } from "../../base/masking/fingerprints.ts";
import { explain } from "../../base/validation.ts";
import type { JournalEntry } from "../../bus/bus.ts";
import { FORMAT, readRecord } from "../../bus/format.ts";
import { nothingSpent, type Spent, spentSchema } from "../../machines/budget.ts";
import {
  type AgentState,
  newContext,
  type StoredContext,
  stateSchema,
  storedContextSchema,
} from "../../machines/context.ts";
import { entrySchema } from "../../machines/entry.ts";
import { type Output, outputSchema } from "../../machines/output.ts";
import { applyPatches, type Patch, patchSchema } from "../../machines/patch.ts";
import { bytesIn } from "../../machines/size.ts";
import { Trajectory } from "../../machines/trajectory.ts";
import { type Outbox, outboxMessageSchema } from "./outbox.ts";

/** What one journal entry adds. A snapshot is the same thing, added to an agent that has never run. */
export const commitSchema = z.object({
  v: z.literal(FORMAT),
  at: z.iso.datetime(),
  state: stateSchema,
  context: patchSchema,
  entries: z.array(entrySchema),
  // The outbox: it has been sent in full only if a later entry exists.
  outputs: z.array(outputSchema),
  mail: z.array(outboxMessageSchema).optional(),
  erase: z.int().optional(),
  spent: spentSchema,
  /** The span links that telemetry keeps, when they have changed. */
  lineage: z.json().optional(),
  /** Of the agent's long secrets: in a snapshot, and when they have changed. */
  fingerprints: z.array(fingerprintSchema).optional(),
  /** In a snapshot: every child that the agent has had. */
  children: z.array(outboxMessageSchema.shape.to).optional(),
  /** The `seq` of the last output. */
  seq: z.int(),
  /** In a snapshot: the remembered ids, each with the `seq` of its `settled` output, or 0. */
  seen: z.array(z.tuple([z.string(), z.int()])).optional(),
});

export type Commit = z.infer<typeof commitSchema>;

/** The ids of the newest events, and where each one's outcome is. */
class SeenIds {
  readonly #settledAt = new Map<string, number>();
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  has(id: string): boolean {
    return this.#settledAt.has(id);
  }

  /** The `seq` of the event's `settled` output, if it has one. */
  settledAt(id: string): number | undefined {
    return this.#settledAt.get(id) || undefined;
  }

  /** A rejected event never gets an `input`, so its sender may mend it and use the id again. */
  note(output: Output): void {
    if (output.type === "input") this.set(output.id, 0);
    if (output.type === "settled" && output.status !== "rejected") this.set(output.id, output.seq);
  }

  set(id: string, settledAt: number): void {
    this.#settledAt.set(id, settledAt);
    if (this.#settledAt.size > this.#limit) this.#settledAt.delete(this.#settledAt.keys().next().value ?? id);
  }

  clear(): void {
    this.#settledAt.clear();
  }

  toArray(): [string, number][] {
    return [...this.#settledAt];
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
    for (const [id, settledAt] of commit.seen ?? []) seen.set(id, settledAt);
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

const changesSchema = commitSchema.extend({ context: storedContextSchema.partial() });

/**
 * Throws unless what an entry adds could be loaded again. Each value is checked where it comes from, so this is
 * the last resort: the agent goes on from its last entry, as after a crash, and is parked if it keeps happening.
 */
export function checkReadable(commit: { context: Patch }): void {
  const changes = Object.entries(commit.context).map(([field, change]) => [
    field,
    "set" in change ? change.set : change.put,
  ]);
  const updates = { ...commit, context: Object.fromEntries(changes) };
  if (changesSchema.safeParse(updates).success) return;
  // JSON mends some things, such as a key whose value is `undefined`.
  const { error } = changesSchema.safeParse(JSON.parse(JSON.stringify(updates)));
  if (!error) return;
  throw new SafepointError(
    "unreadable_journal",
    `A change was not stored, since it could not be read back (${explain(error)}). Mend the model, tool, hook or clock that gave that value.`,
  );
}
