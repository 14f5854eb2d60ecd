// A deadline arrives as an alarm in the inbox, so the agent need not stay in memory to wait for it.
import { awaitsApproval, type Call, isWanted } from "../context.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { expireApprovals } from "./approvals.ts";
import { endDueWaits } from "./attention.ts";
import { runDueRecords } from "./plugin-records.ts";
import { expireTasks } from "./remote.ts";

const deadlineOf = (call: Call): number | undefined =>
  awaitsApproval(call) ? call.approval?.deadline : isWanted(call) ? call.remote?.deadline : undefined;

/** Sets one alarm, for the earliest deadline. The `review` that follows that alarm sets the next. */
export function keepAlarm(step: Step): void {
  const { calls, chores, queue, alarm } = step.context;
  let earliest = alarm ?? Number.POSITIVE_INFINITY;
  for (const time of [...calls.map(deadlineOf), ...chores.map(({ when }) => when)]) {
    if (typeof time === "number" && time < earliest) earliest = time;
  }
  for (const { wakeAt = earliest } of queue) earliest = Math.min(earliest, wakeAt);
  if (earliest === (alarm ?? Number.POSITIVE_INFINITY)) return;
  step.context.alarm = earliest;
  step.do("setAlarm", { at: earliest });
}

export function handleAlarm(step: Step, { now }: ChartEventOf<"alarm">): void {
  const { context } = step;
  if (context.alarm !== null && context.alarm <= now) context.alarm = null;
  expireTasks(step, now);
  expireApprovals(step, now);
  runDueRecords(step, now);
  endDueWaits(step, now);
  step.raise({ type: "review" });
}
