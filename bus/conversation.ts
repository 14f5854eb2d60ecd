// Reads the stored outputs that a rewind or a fork needs.

import type { AgentKey } from "../base/address.ts";
import { SafepointError } from "../base/error.ts";
import { quote } from "../base/text.ts";
import { replayOrSalvage } from "../machines/journal/salvage.ts";
import { isOutput, type Output } from "../machines/output.ts";
import { forkOf, type Seed } from "../machines/rewind/seed.ts";
import type { BusConnection } from "./bus.ts";

/** An output may hold an event of a megabyte. */
const PAGE = 64;

/** The outputs that say nothing of the conversation itself. */
const LEFT_OUT = new Set<Output["type"]>([
  "usage",
  "stopped",
  "approval",
  "decision",
  "outgoing",
  "plugin",
  "rewind",
]);

const isOfConversation = ({ type }: Output): boolean => !LEFT_OUT.has(type);

export const unknownEvent = (id: string): SafepointError =>
  new SafepointError(
    "invalid_request",
    `The conversation has no event ${quote(id)}. It may have been dropped by a rewind, or be older than the outputs ` +
      "that are kept (retainOutputs). history() shows each event's id as event.id.",
  );

interface Range {
  /** The `seq` of the newest output to read. */
  through: number;
  /** The id of the event to read back to. */
  before?: string | undefined;
  /** How much more to read beyond that event, or in all if there is none. It never reads past a reset. */
  bytes: number;
  /** Outputs that are in the journal, and may not be stored yet. */
  unsent?: readonly Output[];
}

export interface Past {
  /** Oldest first. Those that a rewind has dropped are marked so. */
  outputs: Output[];
  /** The `seq` of the `input` output of the event `before`, if that was found. */
  from?: number | undefined;
  /** The `seq` of the newest output that was read. */
  through: number;
}

/** It throws if `before` is from before a reset. */
export async function readPast(bus: BusConnection, agent: AgentKey, range: Range): Promise<Past> {
  const { before } = range;
  const outputs: Output[] = [];
  let { bytes } = range;
  let from: number | undefined;
  let droppedFrom = Number.POSITIVE_INFINITY;
  let wasReset = false;
  for await (const output of newestFirst(bus, agent, range)) {
    const isSearching = before !== undefined && from === undefined;
    wasReset ||= output.type === "reset";
    if (!isSearching && (wasReset || bytes <= 0)) break;
    if (output.type === "rewind") droppedFrom = Math.min(droppedFrom, output.from);
    const isDropped = output.seq >= droppedFrom;
    if (isSearching && !isDropped && output.type === "input" && output.id === before) from = output.seq;
    if (wasReset && from !== undefined)
      throw new SafepointError("invalid_request", `Event ${quote(before ?? "")} is from before a reset.`);
    if (wasReset || !isOfConversation(output)) continue;
    if (!isSearching) bytes -= JSON.stringify(output).length;
    // Only the id of an event that is to be dropped matters.
    const slim =
      isSearching && output.type === "input" && output.event.content
        ? { ...output, event: { ...output.event, content: "" } }
        : output;
    outputs.push(isDropped ? { ...slim, dropped: true } : slim);
  }
  return { outputs: outputs.reverse(), from, through: range.through };
}

/** Adds the outputs that have come since, such as the ends of halted calls. */
export async function readOn(
  bus: BusConnection,
  agent: AgentKey,
  { past, through }: { past: Past; through: number },
): Promise<Past> {
  const outputs = [...past.outputs];
  for (let after = past.through; after < through; ) {
    const page = await bus.outputs(agent, { after, limit: Math.min(through - after, PAGE) });
    outputs.push(...page.filter(isOfConversation));
    after = page.at(-1)?.seq ?? through;
  }
  return { ...past, outputs, through };
}

/** Where old outputs have expired, a read by count runs on past `end`. */
export async function outputsBetween(
  bus: BusConnection,
  agent: AgentKey,
  { after, end }: { after: number; end: number },
): Promise<Output[]> {
  return (await bus.outputs(agent, { after, limit: end - after })).filter(({ seq }) => seq <= end);
}

async function* newestFirst(
  bus: BusConnection,
  agent: AgentKey,
  { through, unsent = [] }: Range,
): AsyncGenerator<Output> {
  yield* unsent.toReversed();
  for (let end = through - unsent.length; end > 0; end -= PAGE) {
    const after = Math.max(0, end - PAGE);
    const page = await outputsBetween(bus, agent, { after, end });
    if (page.length === 0) return;
    yield* page.reverse();
  }
}

/** The seed of a fork, or nothing if the agent or the event is not there. The source need not stop for it. */
export async function readCopy(
  bus: BusConnection,
  source: AgentKey,
  { before, bytes }: Pick<Range, "before" | "bytes">,
): Promise<Seed | undefined> {
  await bus.askOwner(source, { flush: true });
  const { context, trajectory, seq, outbox, damage } = replayOrSalvage(await bus.journal(source), 0);
  if (damage) throw new SafepointError("unreadable_journal", damage);
  if (!context.created || context.deleting) return undefined;
  const unsent = outbox.updates.filter(isOutput);
  const { outputs, from } = await readPast(bus, source, {
    through: seq,
    unsent,
    before,
    bytes,
  });
  if (before !== undefined && from === undefined) return undefined;
  return forkOf({ context, entries: trajectory.entries, queue: context.queue, outputs }, from);
}
