// Tasks whose work is done elsewhere, by a sub-agent or by the world. No job waits for them here:
// events that name them report on them, and an alarm keeps their deadlines.

import { clip } from "../../base/text.ts";
import { type Call, isForeground, isWanted } from "../context.ts";
import { textOf } from "../event.ts";
import { PLACEHOLDERS, PROGRESS_CHARS } from "../markers.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { abandon, announce, find, finish, type Result, retire, review, timeOut, update } from "./calls.ts";
import { isQueueFull } from "./queue.ts";
import { awaitStop, confirmStop } from "./stop.ts";

/** A background tool has returned, and left its task open. */
export function deferTask(step: Step, { id, remote }: ChartEventOf<"tool.deferred">): void {
  const call = find(step, id);
  if (call?.phase === "running") update(step, call, { remote, phase: remote.child ? "held" : "running" });
  else if (call?.phase === "stopping" && remote.child) {
    finish(step, call, { status: "skipped", text: PLACEHOLDERS.skipped });
    confirmStop(step, id);
  } else if (call?.phase === "stopping") {
    step.do("stopRemote", update(step, call, { remote }));
    if (!step.context.stop) awaitStop(step, [{ ...call, phase: "running" }]);
  }
  review(step);
}

/** A tool awaits a sub-agent. If it runs again after a crash, it finds the same one. */
export function spawnChild(step: Step, { id, remote, input }: ChartEventOf<"tool.spawn">): void {
  const known = find(step, id);
  if (known?.remote?.outcome) step.do("childEnded", { id, ...known.remote.outcome });
  if (known) return;
  const traits = { readOnly: false, repeatable: true, background: true };
  const child: Call = {
    id,
    name: "spawn_agent",
    arguments: input,
    ...traits,
    phase: "held",
    task: "running",
    remote,
  };
  step.context.calls = [...step.context.calls, child];
  review(step);
}

const AS_RESULT = { completed: "ok", failed: "error", cancelled: "aborted", unknown: "unknown" } as const;

export function recordTaskNews(step: Step, { id, status, content }: ChartEventOf<"task.news">): void {
  const call = find(step, id);
  if (!call || call.phase === "over") return;
  const text = clip(textOf(content), step.context.limits.resultChars);
  if (status === "running") {
    announce(step, call, { status: "notice", text });
    if (isWanted(call)) update(step, call, { progress: clip(text, PROGRESS_CHARS) });
    return;
  }
  if (!call.remote) step.do("abortTool", { id });
  const result: Result = { status: AS_RESULT[status], text };
  if (!isWanted(call) && status === "unknown")
    finish(step, call, { ...result, text: PLACEHOLDERS.unconfirmed });
  else {
    announce(step, call, result);
    retire(step, call, { task: status === "unknown" ? "failed" : status, content });
    confirmStop(step, id);
  }
  review(step);
}

/** A child that a tool awaited goes with that tool, so none is ever orphaned. */
export function reapChildren(step: Step): void {
  const { context } = step;
  const owners = new Set(context.calls.filter(isWanted).map(({ id }) => id));
  const isOrphan = ({ remote }: Call): boolean => remote?.owner !== undefined && !owners.has(remote.owner);
  if (!context.calls.some(isOrphan)) return;
  const live = context.calls.filter((call) => isOrphan(call) && isWanted(call));
  for (const call of live) abandon(step, call);
  if (live.length > 0) awaitStop(step, live);
  // The outcome was kept for a second run of the owner. Without it, this is a finished task like any other.
  for (const call of context.calls.filter((each) => isOrphan(each) && each.phase === "over")) {
    const remote = call.remote && { ...call.remote, owner: undefined, outcome: undefined };
    retire(step, { ...call, remote }, { task: "cancelled", content: "" });
  }
}

/** Starts the children that wait, as far as the limit allows, and not while a user's message may yet object. */
export function launchChildren(step: Step): void {
  const { calls, queue, limits } = step.context;
  const children = calls.filter(({ remote }) => remote?.child);
  const isAwaitedInTurn = (child: Call): boolean =>
    isWanted(child) && calls.some((call) => call.id === child.remote?.owner && isForeground(call));
  // Reports would wait behind a full queue, and the queue for the tool that awaits them. So that goes on as a task.
  if (children.some(isAwaitedInTurn) && isQueueFull(step.context))
    step.raise({ type: "cancel", mode: "preempt" });
  const room = limits.children - children.filter(({ phase }) => phase === "running").length;
  const due = children.filter(({ phase }) => phase === "held").slice(0, Math.max(room, 0));
  if (due.length === 0 || queue.some(({ stage }) => stage === "routing")) return;
  if (queue.some(({ stage }) => stage === "unrouted")) {
    // The model must read that message first, and a tool that awaits these children would never let it.
    if (calls.some(isForeground)) step.raise({ type: "cancel", mode: "preempt" });
    return;
  }
  for (const call of due) {
    step.do("startChild", { call, metadata: step.context.metadata });
    update(step, call, { phase: "running" });
  }
}

export function expireTasks(step: Step, now: number): void {
  const { context } = step;
  const late = context.calls.filter((call) => isWanted(call) && call.remote && call.remote.deadline <= now);
  for (const call of late)
    timeOut(step, call, call.phase === "running" ? PLACEHOLDERS.overdue : PLACEHOLDERS.skipped);
  if (late.length > 0) awaitStop(step, late);
}
