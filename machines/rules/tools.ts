import { textOf } from "../event.ts";
import { STOPPED_BY } from "../placeholders.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { find, update } from "./call-list.ts";
import { abandon, finish, publishStatus, requestReview, resultEvent, timeOut } from "./calls.ts";
import { awaitStop, confirmStop } from "./stop.ts";

export function recordResult(step: Step, { id, status, text, images }: ChartEventOf<"tool.done">): void {
  const call = find(step, id);
  if (!call || call.phase === "over") return;
  if (status !== "timeout") {
    finish(step, call, images ? { status, text, images } : { status, text });
    if (status !== "unknown") confirmStop(step, id);
  } else if (call.phase === "running") timeOut(step, call, text);
  requestReview(step);
}

/** A call has one notice in the queue at most, so a chatty tool cannot fill it. The newest text is kept. */
export function recordNotice(step: Step, { id, text }: ChartEventOf<"tool.notice">): void {
  const call = find(step, id);
  // An agent with only deferred tasks may leave memory, so their notices must come through the inbox.
  if (call?.phase !== "running" || call.remote) return;
  publishStatus(step, call, { status: "notice", text });
  const event = resultEvent(call, "notice", text);
  const earlier = step.context.queue.find((item) => item.id === event.id);
  const all = earlier ? `${textOf(earlier.event.content)}\n${text}` : text;
  const { resultChars } = step.context.limits;
  const content = all.length > resultChars ? `(earlier notices dropped)\n${all.slice(-resultChars)}` : all;
  step.raise({ type: "queue", event: { ...event, content } });
}

export function recordProgress(step: Step, { id, text }: ChartEventOf<"tool.progress">): void {
  const call = find(step, id);
  if (call?.phase === "running") update(step, call, { progress: text });
}

export function cancelTask(step: Step, { id }: ChartEventOf<"task.cancel">): void {
  const call = find(step, id);
  if (call?.task !== "running") return;
  abandon(step, call, STOPPED_BY.cancelTask);
  awaitStop(step, [call]);
  requestReview(step);
}
