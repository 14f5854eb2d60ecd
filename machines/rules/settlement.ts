import { isInTurn, type Open } from "../context.ts";
import type { Outcome } from "../output.ts";
import type { Step } from "../step.ts";
import { turnIdOf } from "../turn-stamp.ts";

export function settle(step: Step, id: string, outcome: Outcome & { turnId?: string }): void {
  step.do("publish", { type: "settled", id, ...outcome });
}

/** Settles the open events that `isDue` picks. */
export function settleOpen(step: Step, outcome: Outcome, isDue: (open: Open) => boolean): void {
  const { open } = step.context;
  const byTurn = { ...outcome, turnId: turnIdOf(step.context) };
  for (const each of open.filter(isDue))
    settle(step, each.id, isInTurn(each, step.context) ? byTurn : outcome);
  step.context.open = open.filter((each) => !isDue(each));
}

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
