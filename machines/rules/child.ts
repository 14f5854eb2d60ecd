// A sub-agent's side of its task: it reports to its parent exactly once.

import type { Json } from "../../base/json.ts";
import { hasWork, type Parent } from "../context.ts";
import { CORRECTIONS, renderInvalidReport } from "../data-reply.ts";
import { ownEvent, type TaskNews } from "../event.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { endRecords } from "./plugin-records.ts";

export function adopt(step: Step, { parent }: ChartEventOf<"adopted">): void {
  step.context.parent = { ...parent, state: "working", corrections: 0 };
}

/** Changes the task of a child that is still at work, and does nothing in any other agent. */
export function updateTask(step: Step, changes: Partial<Parent>): void {
  const { parent } = step.context;
  if (parent?.state === "working") step.context.parent = { ...parent, ...changes };
}

/** A child whose task is over may be given other work. Its ancestors must know, so that their halts reach it. */
export function reportWork(step: Step): void {
  const { context } = step;
  const { parent } = context;
  if (parent?.state !== "reported" && parent?.state !== "cancelled") return;
  const working = hasWork(context);
  if (working === (parent.busy ?? false)) return;
  context.parent = { ...parent, busy: working };
  step.do("relay", { type: "work", working });
}

export function reportToParent(step: Step): void {
  const { context } = step;
  const { parent } = context;
  if (parent?.state === "stopping" && !context.stop) {
    if (parent.failure) report(step, parent, "failed", parent.failure);
    else if (parent.unconfirmed)
      report(step, parent, "unknown", "It was halted. Some of its work may still run.");
    else report(step, parent, "cancelled", "It was halted before it had finished.");
  }
  reportWork(step);
  if (parent?.state !== "working" || !parent.report || hasWork(context) || context.ahead.length > 0) return;
  if (context.chores.some(({ holdsTask }) => holdsTask)) return;
  if ("content" in parent.report) report(step, parent, "completed", parent.report.content);
  else if (parent.corrections >= CORRECTIONS) {
    report(step, parent, "failed", `Its report was not valid. ${parent.report.problem}`);
  } else {
    updateTask(step, { corrections: parent.corrections + 1, report: undefined });
    step.raise({ type: "queue", event: ownEvent("correction", renderInvalidReport(parent.report.problem)) });
  }
}

function report(step: Step, parent: Parent, status: TaskNews["status"], content: Json): void {
  step.do("report", { parent, status, content });
  endRecords(step, ({ outlivesTask }) => !outlivesTask);
  const ended = status === "completed" ? "reported" : "cancelled";
  step.context.parent = { ...parent, state: ended, report: undefined, failure: undefined };
}
