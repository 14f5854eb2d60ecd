// An export only reads the bus, so it needs no worker, and wakes no agent.

import { z } from "zod";
import { type AgentKey, addressOf, isWildcard, keyOf, kindSchema } from "../../base/address.ts";
import { hasCode, SafepointError } from "../../base/error.ts";
import { readRequest } from "../../base/validation.ts";
import type { JournalEntry } from "../../machines/journal/commit.ts";
import { type RestoredState, replayJournal } from "../../machines/journal/replay.ts";
import { whyItMustWait } from "../../machines/journal/salvage.ts";
import { toPortable } from "../../machines/journal/transfer.ts";
import { isOutput } from "../../machines/output.ts";
import type { BusConnection } from "../bus.ts";
import { decodeCommand } from "../command.ts";
import { unpackMessage } from "../format.ts";
import { type Captured, captureTree, explainDamage } from "./capture.ts";
import { summaryOf } from "./problems.ts";
import { type Body, type ExportRecord, writeRecords } from "./records.ts";
import { itemsIn, Spool } from "./spool.ts";

/** One output may take a megabyte. */
const OUTPUTS_AT_ONCE = 64;
/** A reader of lines may hold a thousand of them, as `readline` does. */
const FILE_PART_BYTES = 48 << 10;
const NEVER = new Date(0).toISOString();

/** Its `bus` throws once the runtime is closed. */
export interface BusHolder {
  readonly bus: BusConnection;
}

const optionsSchema = z.strictObject({ kind: kindSchema.nullish() }).nullish();

export const exportAgent = (holder: BusHolder, agent: AgentKey): AsyncIterableIterator<ExportRecord> =>
  writeRecords(exportOf(holder, async () => [agent]));

export const exportBus = (holder: BusHolder, options: unknown): AsyncIterableIterator<ExportRecord> =>
  writeRecords(exportOf(holder, () => agentsOn(holder.bus, readRequest(optionsSchema, options)?.kind)));

/** Parents come first, since a child's name starts with its parent's. */
async function agentsOn(bus: BusConnection, only: string | null | undefined): Promise<AgentKey[]> {
  const agents = new Set<AgentKey>();
  for (const kind of only ? [only] : await bus.kinds()) {
    // In this order, since an agent is listed before its first event leaves the inbox.
    for (const agent of await bus.addressed(kind)) if (isWellSpelt(agent)) agents.add(agent);
    for (const agent of await bus.list(kind)) agents.add(agent);
  }
  const order = (agent: AgentKey): string => `${agent.slice(agent.indexOf(".") + 1)} ${agent}`;
  return [...agents].sort((a, b) => (order(a) < order(b) ? -1 : 1));
}

/** A plain publisher may use a name that no agent can have. Its events are rejected. */
function isWellSpelt(agent: AgentKey): boolean {
  try {
    return !isWildcard(agent) && keyOf(addressOf(agent)) === agent;
  } catch {
    return false;
  }
}

/** A tree that cannot be read does not keep the others from being saved. The export then fails after its end. */
async function* exportOf(holder: BusHolder, roots: () => Promise<AgentKey[]>): AsyncGenerator<Body> {
  const agents = await roots();
  const done = new Set<AgentKey>();
  const failures: SafepointError[] = [];
  yield { type: "begin" };
  for (const root of agents) {
    if (done.has(root)) continue;
    const spool = new Spool();
    try {
      const tree = await readTree(holder.bus, root, { spool, done }).catch((error: unknown) => {
        if (!hasCode(error, "unreadable_journal")) throw error;
        failures.push(error);
        return [];
      });
      for (const each of tree) yield* recordsOf(holder, each);
      if (tree.length > 0) yield { type: "tree" };
    } finally {
      await spool.close();
    }
  }
  yield { type: "end", unreadable: failures.length || undefined };
  if (failures.length === 0) return;
  const remedy = "A damaged agent can be exported after reset(), which keeps its history.";
  const problems = summaryOf(failures.map(({ message }) => message));
  throw new SafepointError("unreadable_journal", `${problems} ${remedy}`, { cause: failures[0] });
}

/** The agents of a tree that exist. Each journal has been checked, so that no tree is written in part. */
async function readTree(
  bus: BusConnection,
  root: AgentKey,
  { spool, done }: { spool: Spool; done: Set<AgentKey> },
): Promise<Captured[]> {
  const tree = await captureTree(bus, root, spool);
  for (const { agent } of tree) done.add(agent);
  const present: Captured[] = [];
  for (const each of tree) {
    const { restored } = await restore(each);
    const { created, deleting } = restored.context;
    if (deleting && each.agent === root) break;
    if (!deleting && (created || (await hasEvents(each, restored)))) present.push(each);
  }
  return present;
}

async function restore({ agent, journal }: Captured): Promise<{ restored: RestoredState; at: string }> {
  const entries: JournalEntry[] = [];
  for await (const entry of itemsIn(journal)) entries.push(entry);
  try {
    const problem = whyItMustWait(entries);
    if (problem) throw new SafepointError("unreadable_journal", problem);
    const restored = replayJournal(entries, Number.POSITIVE_INFINITY);
    return { restored, at: Object(entries.at(-1)?.data).at ?? NEVER };
  } catch (error) {
    throw explainDamage(agent, error);
  }
}

/** Whether an agent that has not been created yet will be. */
async function hasEvents(captured: Captured, restored: RestoredState): Promise<boolean> {
  for await (const { message } of unreadOf(captured, restored)) {
    const { lane, body } = unpackMessage(message);
    if (lane !== "control" || /^(seed|create)$/.test(decodeCommand(body)?.command ?? "")) return true;
  }
  return false;
}

async function* unreadOf({ inbox }: Captured, { cursor, context }: RestoredState) {
  for await (const unread of itemsIn(inbox)) {
    if (unread.seq <= cursor) continue;
    const { lane, body } = unpackMessage(unread.message);
    // A sub-agent's news is taken ahead of a backlog, and only once.
    const isTaken =
      unread.seq <= context.relayed && lane === "control" && decodeCommand(body)?.command === "relay";
    if (!isTaken) yield unread;
  }
}

async function* recordsOf(holder: BusHolder, captured: Captured): AsyncGenerator<Body> {
  const { agent, position } = captured;
  const { restored, at } = await restore(captured);
  yield { type: "agent", address: addressOf(agent), agent: toPortable(restored, at) };
  for (const entry of restored.trajectory.entries) yield { type: "entry", entry };
  yield* outputsOf(holder, agent, restored);
  yield* unreadOf(captured, restored);
  for (const blob of (await holder.bus.blobs(agent)).sort()) yield* partsOf(holder, agent, blob);

  const { entries } = await holder.bus.journalAfter(agent, position);
  if (restored.context.created && entries.some(({ listed }) => !listed)) yield { type: "deleted" };
}

async function* outputsOf(
  holder: BusHolder,
  agent: AgentKey,
  { seq, outbox }: RestoredState,
): AsyncGenerator<Body> {
  // Those of the last entry may not be stored yet.
  const newest = outbox.updates.filter(isOutput);
  const through = (newest[0]?.seq ?? seq + 1) - 1;
  for (let after = 0; after < through; ) {
    const page = await holder.bus.outputs(agent, { after, limit: OUTPUTS_AT_ONCE });
    for (const output of page) if (output.seq <= through) yield { type: "output", output };
    after = page.at(-1)?.seq ?? through;
  }
  for (const output of newest) yield { type: "output", output };
}

async function* partsOf(holder: BusHolder, agent: AgentKey, blob: string): AsyncGenerator<Body> {
  const bytes = await holder.bus.getBlob(agent, blob);
  if (!bytes) return;
  const { buffer, byteOffset, length: size } = bytes;
  for (let offset = 0; offset === 0 || offset < size; offset += FILE_PART_BYTES) {
    const part = Buffer.from(buffer, byteOffset + offset, Math.min(FILE_PART_BYTES, size - offset));
    yield { type: "file", blob, size, offset, base64: part.toString("base64") };
  }
}
