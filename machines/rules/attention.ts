// Events that stay in the queue without waking the agent: for their `waitMs`, or for the router's triage.
import { type Waiting, wakes } from "../context.ts";
import { isInbound } from "../event.ts";
import { type ChartEventOf, type Step, upsert } from "../step.ts";
import { appendBatch, consumeAll, isQueueFull, isRecorded, place, remove, replacedBy } from "./queue.ts";

/** It takes over the deadline of an event that it replaces, so that a steady stream cannot put the turn off for ever. */
export function hold(step: Step, { event, stage, until }: ChartEventOf<"hold">): void {
  const before = replacedBy(event, step.context.queue).find(({ note }) => !note);
  const wakeAt = Math.min(until, before?.wakeAt ?? until);
  // Triage ends by itself, unless each event is replaced before its verdict.
  const waits = stage === "triage" ? before !== undefined : !(before && wakes(before));
  place(step, { event, stage, ...(waits && { wakeAt }) });
  step.raise({ type: "review" });
  step.raise({ type: "queue.changed" });
}

/** From now on, the events that `isDue` picks wake the agent. */
function endWaits(step: Step, isDue: (item: Waiting) => boolean): void {
  const due = step.context.queue.filter(isDue);
  for (const { wakeAt: _, ...item } of due) {
    if (item.stage === "triage") step.do("abortRouter", { id: item.id });
    const stage = item.stage === "triage" ? "queued" : item.stage;
    step.context.queue = upsert(step.context.queue, { ...item, stage });
  }
  if (due.length > 0) step.raise({ type: "queue.changed" });
}

export function endDueWaits(step: Step, now: number): void {
  endWaits(step, ({ wakeAt }) => wakeAt !== undefined && wakeAt <= now);
}

/** It has yet to be handled, or it may still be replaced or expire, which it could not in the trajectory. */
const staysInQueue = (item: Waiting): boolean =>
  !item.note ||
  (item.event.replaces !== undefined && item.note.type !== "answered") ||
  (isRecorded(item) && item.event.expiresAt !== undefined);

/** An idle agent appends its notes, up to the first event that stays. A full queue would block the inbox, so it is read. */
export function appendNotes(step: Step): void {
  if (step.context.queue.length === 0) return;
  const items = step.context.queue.filter(({ stage }) => stage !== "aside");
  const first = items.findIndex(staysInQueue);
  appendBatch(step, first < 0 ? items : items.slice(0, first));
  if (!isQueueFull(step.context)) return;
  const unhandled = items.find(({ note }) => !note);
  if (unhandled) endWaits(step, (item) => item === unhandled);
  else consumeAll(step);
}

/** Takes back an event that the model has not read, and leaves all other work alone. */
export function withdraw(step: Step, { id }: ChartEventOf<"withdraw">): void {
  const item = step.context.queue.find((each) => each.id === id);
  if (!item || item.note || !isInbound(item.event)) return;
  remove(step, item, { status: "interrupted", text: "" });
  step.raise({ type: "review" });
}
