// What a bus has under the name of an agent that is to be imported.
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../../base/error.ts";
import type { JournalEntry } from "../../machines/journal/commit.ts";
import { replayOrSalvage } from "../../machines/journal/salvage.ts";
import { reservationIn } from "../../machines/journal/transfer.ts";
import type { BusConnection } from "../bus.ts";
import type { Staged } from "./staging.ts";

export type Standing =
  /** `seq` and `cursor` are where an earlier agent of that name has left off. */
  { is: "free"; seq: number; cursor: number } | { is: "present" } | { is: "taken"; problem: string };

export async function standingOf(bus: BusConnection, staged: Staged): Promise<Standing> {
  const read = () => bus.journal(staged.agent);
  let journal = await read().catch((error: unknown) =>
    hasCode(error, "unknown_kind") ? [] : Promise.reject(error),
  );
  const last = journal.at(-1);
  // A delete resolves just before its agent rests.
  if (last && !last.listed && !last.resting && (await bus.askOwner(staged.agent, { flush: true })))
    journal = await read();
  return standingIn(journal, bus, staged);
}

export async function standingIn(
  journal: readonly JournalEntry[],
  bus: BusConnection,
  staged: Staged,
): Promise<Standing> {
  const { agent, digest } = staged;
  const taken = (problem: string): Standing => ({ is: "taken", problem: `${agent} ${problem}` });
  const { context, seq, cursor, damage } = replayOrSalvage(journal, 0);
  const reserved = journal.length === 1 && reservationIn(journal);
  if (reserved) {
    return reserved.importing === digest
      ? { is: "free", seq: reserved.seq, cursor }
      : taken("is half imported from another export. Import that one again, or delete() the agent first.");
  }
  if (damage) return taken("has a journal that cannot be read. To replace it, delete() it first.");
  const isGone = !context.created && !context.imported;
  // The outputs of a delete are stored once the data has been erased.
  if (context.deleting || (isGone && seq > 0 && (await bus.lastOutput(agent)) < seq))
    return taken("is being deleted. Import it when that has ended.");
  if (isGone) return { is: "free", seq, cursor };
  if (context.imported === digest) return { is: "present" };

  // It may be the very agent that was exported, which then has the export's last output.
  const exported = await staged.state();
  const output = (await staged.pages.output.at(-1)?.())?.at(-1);
  const isSource =
    context.imported === exported.context.imported &&
    (output
      ? isDeepStrictEqual([output], await bus.outputs(agent, { after: output.seq - 1, limit: 1 }))
      : Object(journal.at(-1)?.data).at === exported.at);
  return isSource
    ? { is: "present" }
    : taken("exists, and does not come from this export. To replace it, delete() it first.");
}
