// The only code that writes `context.calls`. It takes each phase from `toolCallChart`.
import { nextPhase } from "../call-phase.ts";
import type { Call } from "../context.ts";
import { type Step, upsert } from "../step.ts";
import type { CallMove } from "../tool-call-chart.ts";

/** Any fields of a call but its phase, which only a move changes. */
export type Changes = Partial<Omit<Call, "id" | "phase">> & { phase?: never };

export const find = (step: Step, id: string): Call | undefined =>
  step.context.calls.find((call) => call.id === id);

export function add(step: Step, how: "request" | "spawn", fields: Omit<Call, "phase"> & Changes): void {
  const phase = nextPhase(fields, "new", how);
  if (phase !== "new" && phase !== "removed")
    step.context.calls = [...step.context.calls, { phase, ...fields }];
}

export function update(step: Step, call: Call, changes: Changes): Call {
  const changed = { ...call, ...changes };
  step.context.calls = upsert(step.context.calls, changed);
  return changed;
}

/** Takes a transition of the call's chart, and returns the call as it then is, or as it was if it is removed. */
export function move(step: Step, call: Call, how: CallMove, changes?: Changes): Call {
  const phase = nextPhase(call, call.phase, how);
  if (phase === "new" || phase === "removed") {
    step.context.calls = step.context.calls.filter(({ id }) => id !== call.id);
    return call;
  }
  const moved = { ...call, ...changes, phase };
  step.context.calls = upsert(step.context.calls, moved);
  return moved;
}

export function putLast(step: Step, id: string): void {
  const call = find(step, id);
  if (call) step.context.calls = [...step.context.calls.filter((other) => other !== call), call];
}
