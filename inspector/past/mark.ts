// A new snapshot renumbers the steps, so the page names a step by a mark, which keeps its meaning.
import { z } from "zod";

interface Placed {
  /** Of the last output so far. */
  seq: number;
  at: number;
}

export const markSchema = z.string().regex(/^\d+-\d+-\d+$/, "expected the mark of a step");

/** Its last part counts the earlier steps with the same `seq` and time. */
export function markOf(steps: readonly Placed[], index: number): string {
  const { seq = 0, at = 0 } = steps[index] ?? {};
  const first = steps.findIndex((step) => step.seq === seq && step.at === at);
  return `${seq}-${at}-${index - first}`;
}

/** The step with this mark, or else the last before it. It is -1 if all are later. */
export function stepAt(steps: readonly Placed[], mark: string): number {
  const [seq = 0, at = 0, repeat = 0] = mark.split("-").map(Number);
  const last = steps.findLastIndex((step) => step.seq < seq || (step.seq === seq && step.at <= at));
  const first = steps.findIndex((step) => step.seq === seq && step.at === at);
  return first < 0 ? last : Math.min(first + repeat, last);
}
