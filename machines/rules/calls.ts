import type { Attachment } from "../../base/attachment.ts";
import type { Json } from "../../base/json.ts";
import { clip } from "../../base/text.ts";
import {
  awaitsApproval,
  type Call,
  isForeground,
  isWanted,
  needsReview,
  type TaskState,
} from "../context.ts";
import type { AgentEvent, CallStatus } from "../event.ts";
import { ARGUMENT_CHARS } from "../markers.ts";
import { PLACEHOLDERS, STOPPED_BY } from "../placeholders.ts";
import type { Step } from "../step.ts";
import { type Changes, move, putLast } from "./call-list.ts";
import { isUndecided, publishDecision } from "./decisions.ts";
import { noteEffect } from "./forget.ts";
import { startAwaiting, stopAwaiting } from "./settlement.ts";

/** This many finished tasks stay listed, in case the model asks about one just after it has ended. */
const FINISHED_TASKS = 20;

export interface Result {
  status: CallStatus;
  text: string;
  /** What the tool showed the model. */
  images?: Attachment[] | undefined;
}

export function publishStatus(
  step: Step,
  call: Call,
  { status, text }: Result | { status: "notice"; text: string },
): void {
  const ends = status !== "notice" && status !== "background";
  if (ends && isUndecided(call))
    publishDecision(step, call, { approved: false, cause: "closed", reason: text });
  const mark = call.dropped === "rewind" && { dropped: true };
  step.do("publish", { type: "tool", callId: call.id, name: call.name, status, text, ...mark });
  if (ends && call.dropped) noteEffect(step, call, { status, text });
  if (ends && isWanted(call)) step.do("callEnded", { call, status, text });
}

export function resultEvent(call: Call, status: CallStatus | "notice", content: string): AgentEvent {
  return {
    id: `${status}:${call.id}`,
    type: "tool.result",
    source: { type: "tool" },
    content,
    call: {
      id: call.id,
      name: call.name,
      arguments: clip(call.arguments, ARGUMENT_CHARS),
      status,
      ...(call.phase === "stopping" && { afterAbort: true }),
    },
  };
}

/** Raises `review` if anything depends on the calls: a sub-agent, a deadline, a parent or a deletion. */
export function requestReview(step: Step): void {
  if (needsReview(step.context)) step.raise({ type: "review" });
}

/**
 * Appends a foreground call's result, or a placeholder, to the trajectory.
 * Remove the call or make it a task first, because this raises `calls.done` when no foreground call is left.
 */
function answer(step: Step, call: Call, result: Result): void {
  step.do("append", { type: "result", callId: call.id, ...result });
  if (!step.context.calls.some(isForeground)) step.raise({ type: "calls.done" });
}

/** Lets a foreground call go on as a task. */
export function detach(step: Step, call: Call, text: string): void {
  move(step, call, call.phase === "running" ? "detach" : "postpone", { task: "running" });
  publishStatus(step, call, { status: "background", text });
  answer(step, call, { status: "background", text });
}

/** Makes tasks of calls that run, need approval or follow such a one. The turn's events settle once the model has read their results. */
export function setAside(step: Step, calls: readonly Call[]): void {
  for (const call of calls) {
    if (call.phase === "running") detach(step, call, PLACEHOLDERS.background(call.id));
    else {
      const held = call.phase === "held" ? call : move(step, call, "hold");
      detach(step, held, (call.approval ? PLACEHOLDERS.unapproved : PLACEHOLDERS.inLine)(call.id));
    }
  }
  const ids = calls.filter(({ background }) => !background).map(({ id }) => id);
  if (ids.length > 0) startAwaiting(step, ids);
}

/** Records a call's result. The turn no longer waits for a task, so a task's result is queued as an event. */
export function finish(step: Step, call: Call, result: Result): void {
  publishStatus(step, call, result);
  if (isForeground(call)) {
    move(step, call, "finish");
    answer(step, call, result);
    return;
  }
  const succeeded = result.status === "ok";
  endTask(step, call, "finish", { task: succeeded ? "completed" : "failed", content: result.text });
  if (call.dropped || (call.remote?.owner && isWanted(call))) return;
  const event = {
    ...resultEvent(call, result.status, result.text),
    ...(result.images && { attachments: result.images }),
  };
  if (isWanted(call) || (succeeded && !call.halted)) step.raise({ type: "queue", event });
  else step.raise({ type: "record", event, note: { type: "quiet" } });
}

/** The result of a call that a message from the user keeps from starting. */
export const overruled = ({ attempted }: Call): Result =>
  attempted
    ? { status: "unknown", text: PLACEHOLDERS.unknown }
    : { status: "skipped", text: PLACEHOLDERS.skipped(STOPPED_BY.preempt) };

/**
 * Closes the tasks that could change something and have not started, and returns their results.
 * One that awaits approval stays, since a later approval outranks the message.
 */
export function overruleTasks(step: Step): AgentEvent[] {
  const isAtGate = (call: Call): boolean =>
    (call.phase === "held" || call.phase === "starting") && !call.remote && !awaitsApproval(call);
  return step.context.calls
    .filter((call) => call.task === "running" && !call.readOnly && isAtGate(call))
    .map((call) => {
      const result = overruled(call);
      publishStatus(step, call, result);
      endTask(step, call, "finish", { task: "failed", content: result.text });
      return resultEvent(call, result.status, result.text);
    });
}

type Ending = { task: Exclude<TaskState, "running">; content: Json };

/** The changes that give a task its final state, unless it has one. A tool that awaits the task is told. */
function conclude(step: Step, call: Call, { task, content }: Ending): Changes {
  if (!isWanted(call)) return {};
  if (!call.remote?.owner) return { task };
  const outcome = { ok: task === "completed", content };
  step.do("childEnded", { id: call.id, ...outcome });
  return { task, remote: { ...call.remote, outcome } };
}

/** Moves a task to `over`. */
export function endTask(step: Step, call: Call, how: "finish" | "abort", ending: Ending): void {
  listAsFinished(step, call);
  move(step, call, how, { ...conclude(step, call, ending), progress: undefined });
}

/** Finished tasks are listed in the order in which they ended, and the oldest makes room for this one. */
export function listAsFinished(step: Step, call: Call): void {
  const finished = step.context.calls.filter(({ phase, remote }) => phase === "over" && !remote?.owner);
  if (finished[0] && finished.length >= FINISHED_TASKS) move(step, finished[0], "forget");
  putLast(step, call.id);
}

/** Stops a call's work. A call that has begun stays listed, because it may still succeed. */
function abort(step: Step, call: Call, result: Result, task: Ending["task"]): void {
  const ending = { task, content: result.text };
  publishStatus(step, call, result);
  if (call.phase === "running") {
    move(step, call, "abort", conclude(step, call, ending));
    if (call.remote) step.do("stopRemote", call);
    else step.do("abortTool", { id: call.id });
  } else if (isForeground(call)) move(step, call, "abort");
  else endTask(step, call, "abort", ending);
  if (isForeground(call)) answer(step, call, result);
}

/** Cancels a call. The model reads "aborted" if the call may have begun, and "skipped" if it cannot have. */
export function abandon(step: Step, call: Call, cause: string): void {
  const result: Result =
    call.phase === "running" || call.attempted
      ? { status: "aborted", text: PLACEHOLDERS.aborted(call.id, cause) }
      : { status: "skipped", text: PLACEHOLDERS.skipped(cause) };
  stopAwaiting(step, call.id);
  abort(step, call, result, "cancelled");
  // A task that is not running will send no result, so the model is told here.
  if (!isForeground(call) && call.phase !== "running" && !call.remote?.owner)
    step.raise({
      type: "record",
      event: resultEvent(call, result.status, result.text),
      note: { type: "quiet" },
    });
}

/** Aborts a call that is overdue. The model is told at once, even if the tool ignores its abort signal. */
export function timeOut(step: Step, call: Call, text: string): void {
  abort(step, call, { status: "timeout", text }, "failed");
  if (!isForeground(call) && !call.remote?.owner)
    step.raise({ type: "queue", event: resultEvent(call, "timeout", text) });
}
