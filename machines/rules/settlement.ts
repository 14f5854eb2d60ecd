import type { StoredContext } from "../context.ts";
import type { Outcome } from "../output.ts";
import type { Step } from "../step.ts";

type Open = StoredContext["open"][number];

export function settle(step: Step, id: string, outcome: Outcome): void {
  step.do("publish", { type: "settled", id, ...outcome });
}

/** Settles the open events that `isDue` picks. */
export function settleOpen(step: Step, outcome: Outcome, isDue: (open: Open) => boolean): void {
  const { open } = step.context;
  for (const { id } of open.filter(isDue)) settle(step, id, outcome);
  step.context.open = open.filter((each) => !isDue(each));
}

/** An event belongs to the current turn if the model has read it and it waits for no preempted call. */
export const isInTurn = (open: Open, context: StoredContext): boolean =>
  open.turn <= context.turn && open.awaits.length === 0;

/** The events of the current turn cannot settle until the model has read the results of these calls. */
export function startAwaiting(step: Step, calls: string[]): void {
  const { context } = step;
  context.open = context.open.map((open) => (isInTurn(open, context) ? { ...open, awaits: calls } : open));
}

export function stopAwaiting(step: Step, call: string): void {
  step.context.open = step.context.open.map((open) =>
    open.awaits.includes(call) ? { ...open, awaits: open.awaits.filter((id) => id !== call) } : open,
  );
}
