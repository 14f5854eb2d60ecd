import { newContext } from "../context.ts";
import { ownEvent } from "../event.ts";
import { PARKED, PLACEHOLDERS } from "../markers.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { finish, update } from "./calls.ts";
import { endChores, isRunning, resumeChores, suspendChores } from "./chores.ts";
import { startJobs } from "./queue.ts";
import { settle } from "./settlement.ts";
import { reportStopped } from "./stop.ts";

export function setMetadata(step: Step, { metadata }: ChartEventOf<"metadata">): void {
  step.context.metadata = metadata;
}

/** Holds every call at the gate, so that the next owner knows for certain which have not begun. */
export function startClosing(step: Step): void {
  step.context.closing = true;
}

/** A new owner has restored the context, and none of the jobs that it speaks of is running. */
export function recover(step: Step): void {
  const { context } = step;
  if (!context.closing) context.crashes++;
  context.closing = false;
  const parks = context.crashes > context.limits.recoveries && !context.parked;

  for (const item of context.queue) startJobs(step, item);
  for (const call of context.calls) {
    if (call.remote && call.phase === "stopping") step.do("stopRemote", call);
    if (call.remote || call.phase === "held" || call.phase === "over") continue;
    if (call.repeatable && call.phase !== "stopping") update(step, call, { phase: "held", attempted: true });
    else finish(step, call, { status: "unknown", text: PLACEHOLDERS.unknown });
  }
  // Only work that runs elsewhere can still confirm that it has stopped.
  if (context.calls.some(({ phase }) => phase === "stopping")) step.do("startGrace");
  else reportStopped(step);
  if (parks) park(step);
  for (const { id } of context.chores.filter(isRunning)) step.do("runChore", { id });
  step.raise({ type: "review" });
  // Only `interrupted` heeds the answer.
  step.do("readInbox");
}

function park(step: Step): void {
  step.context.parked = true;
  suspendChores(step);
  step.do("publish", { type: "error", code: "parked", message: PARKED });
  step.raise({ type: "cancel", mode: "halt", failure: PARKED });
}

/** The agent has run for a while, so whatever killed its earlier workers was something else. */
export function resetCrashCount(step: Step, { crashes }: ChartEventOf<"cleared">): void {
  step.context.crashes = Math.max(step.context.crashes - crashes, 0);
}

export function unpark(step: Step): void {
  if (!step.context.parked) return;
  step.context.parked = false;
  resumeChores(step);
  step.context.crashes = 0;
  const content =
    "That halt was not the user's: your work crashed its worker several times. You are asked to resume now. " +
    "Finish what is still wanted, and check before you repeat a call that may have taken effect.";
  step.raise({ type: "queue", event: ownEvent("resumed", content) });
}

export function create(step: Step): void {
  step.context.created = true;
  step.do("hook", { name: "onCreate" });
}

/** It follows a halt. Metadata, timers and subscriptions stay. */
export function reset(step: Step): void {
  step.context.calls = step.context.calls.filter(({ phase }) => phase !== "over");
  step.do("append", { type: "reset" });
  step.do("publish", { type: "reset" });
  step.do("hook", { name: "onReset" });
}

/** It follows a halt, and a `review` follows it, once any hook that it calls is among the chores. */
export function startDeleting(step: Step, { id }: ChartEventOf<"delete">): void {
  step.context.deleting = id;
  endChores(step, ({ when, outlivesTask }) => when !== "now" || !outlivesTask);
  if (step.context.created) step.do("hook", { name: "onDelete" });
}

/** The work gets its grace period first, since stopping it may need what is stored. Then no late result finds a call. */
export function eraseWhenStopped(step: Step): void {
  const { deleting, stop, chores } = step.context;
  if (!deleting || stop || chores.some(isRunning)) return;
  step.context.calls = [];
  step.do("erase", { id: deleting });
}

/** All that is kept is the link to a parent, so that a repeated spawn cannot bring a child back. */
export function finishDeleting(step: Step, { id }: ChartEventOf<"erased">): void {
  const { deleting, turn, parent, closing } = step.context;
  if (deleting !== id) return;
  Object.assign(step.context, newContext(), {
    turn,
    closing,
    parent: parent && { ...parent, state: "cancelled" },
  });
  step.do("forget", { id: deleting });
  settle(step, deleting, { status: "answered", text: "" });
}
