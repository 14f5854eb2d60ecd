// Makes the model forget: all of the conversation, or its end. A halt comes first, so no work is wanted any more.

import type { Call } from "../context.ts";
import type { CallStatus } from "../event.ts";
import { lateResetNote, lateRewindNote } from "../rewind/notes.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { move, update } from "./call-list.ts";

/** Clears the conversation. Metadata, timers and subscriptions stay. */
export function reset(step: Step): void {
  drop(step, "reset", () => true);
  step.do("append", { type: "reset" });
  step.do("publish", { type: "reset" });
}

export function rewind(step: Step, { calls, entries, outputs }: ChartEventOf<"rewind">): void {
  const ids = new Set(calls);
  drop(step, "rewind", ({ id, remote }) => ids.has(id) || ids.has(remote?.owner ?? id));
  for (const entry of entries) step.do("append", entry);
  for (const output of outputs) step.do("publish", output);
}

/** A call that has yet to stop stays on record, so that its end is known for what it is. */
function drop(step: Step, by: NonNullable<Call["dropped"]>, isDropped: (call: Call) => boolean): void {
  for (const call of step.context.calls.filter(isDropped)) {
    if (call.phase === "over") move(step, call, "forget");
    else if (call.dropped !== "reset") update(step, call, { dropped: by });
  }
  // After a halt, only notes wait.
  step.context.queue = step.context.queue.filter(({ note }) => !note);
}

/** All that the model learns from a dropped call's end. A rewind has already said that it may have taken effect. */
export function noteEffect(
  step: Step,
  call: Call,
  { status, text }: { status: CallStatus; text: string },
): void {
  const isNews = status === "ok" || (status === "unknown" && call.dropped === "reset");
  if (call.readOnly || !isNews) return;
  const effect = { id: call.id, name: call.name, arguments: call.arguments, status, text };
  const { event } = call.dropped === "reset" ? lateResetNote(effect) : lateRewindNote(effect);
  step.raise({ type: "record", event, note: { type: "own" } });
}
