// Reads the journals and inboxes of a tree of agents that may be at work, so that no message between them is lost.

import type { AgentKey } from "../../base/address.ts";
import { hasCode, SafepointError } from "../../base/error.ts";
import { readRecord } from "../../base/format.ts";
import { commitSchema, type JournalEntry } from "../../machines/journal/commit.ts";
import { type BusConnection, idOf } from "../bus.ts";
import { packMessage } from "../format.ts";
import type { Body } from "./records.ts";
import type { Kept, Spool } from "./spool.ts";

const ROUNDS = 100;

type Unread = Extract<Body, { type: "unread" }>;

/** What has been read of one agent. */
export interface Captured {
  agent: AgentKey;
  /** From the last snapshot to `position`. */
  journal: Kept<JournalEntry[]>[];
  position: number;
  /** Those up to the journal's cursor have been read by the agent meanwhile. */
  inbox: Kept<Unread[]>[];
  /** The inbox has been read so far. */
  through: number;
  resting: boolean;
  /** The readers of its last entry's messages, which may still be on their way. */
  addressees: AgentKey[];
}

const mailShape = commitSchema.pick({ mail: true, children: true });

/** Names the agent in the error of a journal that cannot be read. */
export function explainDamage(agent: AgentKey, error: unknown): unknown {
  if (!hasCode(error, "unreadable_journal")) return error;
  return new SafepointError(error.code, `${agent} cannot be exported. ${error.message}`, { cause: error });
}

/**
 * A message that an agent's journal shows as sent must be in its reader's inbox or journal. So whoever may have been
 * written to is read again, until a round finds that nobody has. Parents come before their children.
 */
export async function captureTree(bus: BusConnection, root: AgentKey, spool: Spool): Promise<Captured[]> {
  const tree = new Map<AgentKey, Captured>();
  let due = new Set([root]);
  let written = new Set<AgentKey>();
  let hasMissedEntries = false;

  async function readJournal(known: Captured): Promise<void> {
    const { entries, position } = await bus.journalAfter(known.agent, known.position);
    const [first, last] = [entries[0], entries.at(-1)];
    const isFirstRead = known.position === 0;
    known.position = position;
    if (!first || !last) return;
    if (first.snapshot) known.journal = [];
    known.journal.push(await spool.keep(entries));
    known.through = Math.max(known.through, last.cursor);
    known.resting = last.resting;
    // The entries before the first that was read may have written to anyone.
    if (isFirstRead || first.snapshot) hasMissedEntries = true;
    for (const { data } of entries) {
      const { mail = [], children = [] } = readRecord(mailShape, data);
      for (const reader of known.addressees) written.add(reader);
      known.addressees = mail.map(({ to }) => to).filter((to) => to !== known.agent);
      const spawned = mail.filter(({ spawns }) => spawns).map(({ to }) => to);
      for (const child of [...children, ...spawned]) if (!tree.has(child)) due.add(child);
    }
  }

  async function readInbox(known: Captured): Promise<void> {
    for (;;) {
      const page = await bus.messages(known.agent, known.through);
      if (page.length === 0) return;
      const unread = page.map(({ seq, id, ...message }): Unread => {
        known.through = seq;
        return { type: "unread", seq, message: packMessage({ ...message, id: idOf({ id, seq }) }) };
      });
      known.inbox.push(await spool.keep(unread));
    }
  }

  async function capture(agent: AgentKey): Promise<void> {
    const isNew = !tree.has(agent);
    const known = tree.get(agent) ?? blank(agent);
    tree.set(agent, known);
    try {
      if (isNew) await readJournal(known);
      // In this order, since a message leaves the inbox once the journal has it.
      await readInbox(known);
      await readJournal(known);
    } catch (error) {
      // A child whose spawn could not be delivered has never run.
      if (agent === root || !hasCode(error, "unknown_kind")) throw explainDamage(agent, error);
    }
  }

  for (let round = 0; round < ROUNDS; round++) {
    for (const agent of due) await capture(agent);
    const all = [...tree.values()];
    const isStale = ({ agent }: Captured): boolean => hasMissedEntries || written.has(agent);
    if (all.length === 1 || !all.some(isStale)) return all;
    // Those at work too, or a parent could have a report that its child has yet to make.
    due = new Set(all.filter((each) => isStale(each) || !each.resting).map(({ agent }) => agent));
    written = new Set();
    hasMissedEntries = false;
  }
  const problem = `${root} and its sub-agents write to each other faster than they can be read.`;
  throw new SafepointError("invalid_request", `${problem} Export it again, or halt it first.`);
}

const blank = (agent: AgentKey): Captured => ({
  agent,
  journal: [],
  position: 0,
  inbox: [],
  through: 0,
  resting: true,
  addressees: [],
});
