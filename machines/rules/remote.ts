// Tasks whose work is done elsewhere, by a sub-agent or by an outside system. No job waits for them here.
// Their progress and results arrive as `task.news` events, and the agent's alarm enforces their deadlines.

import { clip } from "../../base/text.ts";
import { type AgentContext, type Call, isForeground, isWanted, type Waiting } from "../context.ts";
import { textOf } from "../event.ts";
import { PLACEHOLDERS, PROGRESS_CHARS, STOPPED_BY } from "../placeholders.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { add, find, move, update } from "./call-list.ts";
import {
  abandon,
  endTask,
  finish,
  listAsFinished,
  publishStatus,
  type Result,
  requestReview,
  timeOut,
} from "./calls.ts";
import { metadataOfCall } from "./metadata.ts";
import { isQueueFull } from "./queue.ts";
import { awaitConfirmation, awaitStop, confirmStop } from "./stop.ts";

/** A background tool has returned, and left its task open. */
export function deferTask(step: Step, { id, remote }: ChartEventOf<"tool.deferred">): void {
  const call = find(step, id);
  if (call?.phase === "running") move(step, call, remote.child ? "delegate" : "defer", { remote });
  else if (call?.phase === "stopping" && remote.child) {
    finish(step, call, { status: "skipped", text: PLACEHOLDERS.skipped() });
    confirmStop(step, id);
  } else if (call?.phase === "stopping") {
    step.do("stopRemote", move(step, call, "defer", { remote }));
    if (!step.context.stop) awaitConfirmation(step, [id]);
  }
  requestReview(step);
}

/** Adds a sub-agent that a tool awaits. If the tool runs again after a crash, it gets the same sub-agent. */
export function spawnChild(step: Step, { id, remote, input }: ChartEventOf<"tool.spawn">): void {
  const known = find(step, id);
  if (known?.remote?.outcome) step.do("childEnded", { id, ...known.remote.outcome });
  if (known) return;
  const { turnId, modelCall } = find(step, remote.owner ?? id) ?? {};
  const traits = { readOnly: false, repeatable: true, background: true, turnId, modelCall };
  add(step, "spawn", { id, name: "spawn_agent", arguments: input, ...traits, task: "running", remote });
  requestReview(step);
}

const AS_RESULT = { completed: "ok", failed: "error", cancelled: "aborted", unknown: "unknown" } as const;

export function recordTaskNews(step: Step, { id, status, content }: ChartEventOf<"task.news">): void {
  const call = find(step, id);
  if (!call || call.phase === "over") return;
  const text = clip(textOf(content), step.context.limits.resultChars);
  if (status === "running") {
    publishStatus(step, call, { status: "notice", text });
    if (isWanted(call)) update(step, call, { progress: clip(text, PROGRESS_CHARS) });
    return;
  }
  if (!call.remote) step.do("abortTool", { id });
  const result: Result = { status: AS_RESULT[status], text };
  if (!isWanted(call) && status === "unknown")
    finish(step, call, { ...result, text: PLACEHOLDERS.unconfirmed });
  else {
    publishStatus(step, call, result);
    endTask(step, call, "finish", { task: status === "unknown" ? "failed" : status, content });
    confirmStop(step, id);
  }
  requestReview(step);
}

/** Cancels each sub-agent whose awaiting tool has ended, so that none is left running. */
export function reapChildren(step: Step): void {
  const { context } = step;
  const owners = new Set(context.calls.filter(isWanted).map(({ id }) => id));
  const isOrphan = ({ remote }: Call): boolean => remote?.owner !== undefined && !owners.has(remote.owner);
  if (!context.calls.some(isOrphan)) return;
  const live = context.calls.filter((call) => isOrphan(call) && isWanted(call));
  for (const call of live) abandon(step, call, STOPPED_BY.orphan);
  if (live.length > 0) awaitStop(step, live);
  // The outcome was kept in case the tool ran again. That cannot happen now, so it is dropped.
  for (const call of context.calls.filter((each) => isOrphan(each) && each.phase === "over")) {
    const remote = call.remote && { ...call.remote, owner: undefined, outcome: undefined };
    listAsFinished(step, call);
    update(step, call, { remote });
  }
}

/** The sub-agents that wait to start, and that `limits.children` has room for. */
function dueChildren({ calls, limits }: AgentContext): Call[] {
  const children = calls.filter(({ remote }) => remote?.child);
  const room = limits.children - children.filter(({ phase }) => phase === "running").length;
  return children.filter(({ phase }) => phase === "held").slice(0, Math.max(room, 0));
}

const hasStage = ({ queue }: AgentContext, wanted: Waiting["stage"]): boolean =>
  queue.some(({ stage }) => stage === wanted);

/** Breaks two deadlocks of a tool that awaits sub-agents. The preempt turns that tool into a task. */
export function preemptForChildren(step: Step): void {
  const { context } = step;
  const { calls } = context;
  const isAwaitedInTurn = (child: Call): boolean =>
    child.remote?.child !== undefined &&
    isWanted(child) &&
    calls.some((call) => call.id === child.remote?.owner && isForeground(call));
  // A sub-agent's report cannot enter a full queue, and the queue is not read until the tool has that report.
  if (calls.some(isAwaitedInTurn) && isQueueFull(context)) step.raise({ type: "cancel", mode: "preempt" });
  // No sub-agent starts until the model has read an unrouted message, and the model waits for the tool.
  const mustRead = hasStage(context, "unrouted") && !hasStage(context, "routing");
  if (mustRead && dueChildren(context).length > 0 && calls.some(isForeground))
    step.raise({ type: "cancel", mode: "preempt" });
}

/** Starts the sub-agents that are due, unless a user's message that may cancel them has no verdict. */
export function launchChildren(step: Step): void {
  const { context } = step;
  if (hasStage(context, "routing") || hasStage(context, "unrouted")) return;
  for (const call of dueChildren(context)) {
    step.do("startChild", { call, metadata: metadataOfCall(context, call) });
    move(step, call, "launch");
  }
}

export function expireTasks(step: Step, now: number): void {
  const { context } = step;
  const late = context.calls.filter((call) => isWanted(call) && call.remote && call.remote.deadline <= now);
  for (const call of late)
    timeOut(
      step,
      call,
      call.phase === "running" ? PLACEHOLDERS.overdue : PLACEHOLDERS.skipped(STOPPED_BY.overdue),
    );
  if (late.length > 0) awaitStop(step, late);
}
