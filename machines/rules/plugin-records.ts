// What plugins store with an agent, such as timers and messages on their way. The chart knows only when each is due,
// so a plugin adds no state and no branch to it.
import type { StoredRecord } from "../context.ts";
import { type ChartEventOf, type Step, upsert } from "../step.ts";

export const isRunning = ({ when }: StoredRecord): boolean => when === "now";

function put(step: Step, record: StoredRecord, restarts = false): void {
  const before = step.context.chores.find(({ id }) => id === record.id);
  step.context.chores = upsert(step.context.chores, record);
  // A new run aborts the one that is under way.
  const goesOn = !restarts && before && isRunning(before) && before.ending === record.ending;
  if (isRunning(record) && !goesOn) step.do("runRecord", { id: record.id });
}

export function putRecord(step: Step, { record, restarts }: ChartEventOf<"plugin.put">): void {
  put(step, record, restarts);
  step.raise({ type: "review" });
}

export function dropRecord(step: Step, { id }: ChartEventOf<"plugin.drop">): void {
  step.context.chores = step.context.chores.filter((record) => record.id !== id);
  step.do("abortRecord", { id });
  step.raise({ type: "review" });
}

export function runDueRecords(step: Step, now: number): void {
  for (const record of step.context.chores) {
    if (typeof record.when === "number" && record.when <= now)
      put(step, { ...record, when: "now", due: (record.unreadable && record.due) || record.when });
  }
}

/** Each runs once more, to undo whatever it has set up, and is then dropped. */
export function endRecords(step: Step, which: (record: StoredRecord) => boolean): void {
  for (const record of step.context.chores.filter(which)) put(step, { ...record, when: "now", ending: true });
}

/** A running alarm may be what kills the worker. */
export function suspendRecords(step: Step): void {
  for (const record of step.context.chores.filter(isRunning))
    put(step, { ...record, when: "never", suspended: true });
}

export function resumeRecords(step: Step): void {
  for (const { suspended, ...record } of step.context.chores)
    if (suspended) put(step, { ...record, when: "now" });
}
