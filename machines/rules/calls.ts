import type { Attachment } from "../../base/attachment.ts";
import type { Json } from "../../base/json.ts";
import { type Call, isForeground, isWanted, needsReview, type TaskState } from "../context.ts";
import type { AgentEvent, CallStatus } from "../event.ts";
import { PLACEHOLDERS } from "../markers.ts";
import { type Step, upsert } from "../step.ts";
import { stopAwaiting } from "./settlement.ts";

/** So many finished tasks stay listed, for a model that asks about one just after it has ended. */
const FINISHED_TASKS = 20;

export interface Result {
  status: CallStatus;
  text: string;
  /** What the tool showed the model. */
  images?: Attachment[] | undefined;
}

export const find = (step: Step, id: string): Call | undefined =>
  step.context.calls.find((call) => call.id === id);

export function update(step: Step, call: Call, changes: Partial<Call>): Call {
  const changed = { ...call, ...changes };
  step.context.calls = upsert(step.context.calls, changed);
  return changed;
}

export function announce(
  step: Step,
  call: Call,
  { status, text }: Result | { status: "notice"; text: string },
): void {
  step.do("publish", { type: "tool", callId: call.id, name: call.name, status, text });
  if (status !== "notice" && status !== "background" && isWanted(call))
    step.do("callEnded", { call, status, text });
}

export function newsOf(call: Call, status: CallStatus | "notice", content: string): AgentEvent {
  return {
    id: `${status}:${call.id}`,
    type: "tool.result",
    source: { type: "tool" },
    content,
    call: { id: call.id, name: call.name, status, ...(call.phase === "stopping" && { afterAbort: true }) },
  };
}

/** Has the chart look again at what hangs on its calls: children, deadlines, the report to a parent. */
export function review(step: Step): void {
  if (needsReview(step.context)) step.raise({ type: "review" });
}

/**
 * Ends the transcript's wait for a foreground call, with its result or a placeholder.
 * It comes after the call has been removed or made a task, so that it can tell when none is left.
 */
function answer(step: Step, call: Call, result: Result): void {
  step.do("append", { type: "result", callId: call.id, ...result });
  if (!step.context.calls.some(isForeground)) step.raise({ type: "calls.done" });
}

/** Lets a foreground call go on as a task. */
export function detach(step: Step, call: Call, text: string): void {
  update(step, call, { task: "running" });
  announce(step, call, { status: "background", text });
  answer(step, call, { status: "background", text });
}

/** Rule 2: a result is recorded when its tool has finished. One that comes late is an event. */
export function finish(step: Step, call: Call, result: Result): void {
  announce(step, call, result);
  if (isForeground(call)) {
    step.context.calls = step.context.calls.filter(({ id }) => id !== call.id);
    answer(step, call, result);
    return;
  }
  const succeeded = result.status === "ok";
  retire(step, call, { task: succeeded ? "completed" : "failed", content: result.text });
  if (call.remote?.owner && isWanted(call)) return;
  const event = {
    ...newsOf(call, result.status, result.text),
    ...(result.images && { attachments: result.images }),
  };
  if (isWanted(call) || (succeeded && !call.halted)) step.raise({ type: "queue", event });
  else step.raise({ type: "record", event, note: { type: "quiet" } });
}

type Ending = { task: Exclude<TaskState, "running">; content: Json };

/** Gives a task its final state, unless it has one. A tool that awaits the task gets that state too. */
function conclude(step: Step, call: Call, { task, content }: Ending): Call {
  if (!isWanted(call)) return call;
  if (!call.remote?.owner) return { ...call, task };
  const outcome = { ok: task === "completed", content };
  step.do("childEnded", { id: call.id, ...outcome });
  return { ...call, task, remote: { ...call.remote, outcome } };
}

/** Nothing more is expected of this task. */
export function retire(step: Step, call: Call, ending: Ending): void {
  const finished = step.context.calls.filter(({ phase, remote }) => phase === "over" && !remote?.owner);
  const forgotten = finished.length >= FINISHED_TASKS ? finished[0] : undefined;
  // It moves to the end, so that the task that is forgotten is the one that ended first.
  const others = step.context.calls.filter((other) => other.id !== call.id && other !== forgotten);
  step.context.calls = [...others, { ...conclude(step, call, ending), phase: "over", progress: undefined }];
}

/** Stops a call's work. If it has begun, the call stays on record, since it may yet succeed. */
function abort(step: Step, call: Call, result: Result, task: Ending["task"]): void {
  const ending = { task, content: result.text };
  announce(step, call, result);
  if (call.phase === "running") {
    update(step, conclude(step, call, ending), { phase: "stopping" });
    if (call.remote) step.do("stopRemote", call);
    else step.do("abortTool", { id: call.id });
  } else if (isForeground(call)) step.context.calls = step.context.calls.filter(({ id }) => id !== call.id);
  else retire(step, call, ending);
  if (isForeground(call)) answer(step, call, result);
}

/** Rule 3: stops waiting for a call, and says what is true of it. */
export function abandon(step: Step, call: Call): void {
  const result: Result =
    call.phase === "running" || call.attempted
      ? { status: "aborted", text: PLACEHOLDERS.aborted(call.id) }
      : { status: "skipped", text: PLACEHOLDERS.skipped };
  stopAwaiting(step, call.id);
  abort(step, call, result, "cancelled");
  // Nothing else will report on a task that is not running.
  if (!isForeground(call) && call.phase !== "running" && !call.remote?.owner)
    step.raise({ type: "record", event: newsOf(call, result.status, result.text), note: { type: "quiet" } });
}

/** The model is told at once, whether or not the tool heeds its signal. */
export function timeOut(step: Step, call: Call, text: string): void {
  abort(step, call, { status: "timeout", text }, "failed");
  if (!isForeground(call) && !call.remote?.owner)
    step.raise({ type: "queue", event: newsOf(call, "timeout", text) });
}
