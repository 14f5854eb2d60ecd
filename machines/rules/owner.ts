import { newContext } from "../context.ts";
import { ownEvent } from "../event.ts";
import { PARKED, PLACEHOLDERS } from "../placeholders.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { move } from "./call-list.ts";
import { finish } from "./calls.ts";
import { endRecords, isRunning, resumeRecords, suspendRecords } from "./plugin-records.ts";
import { startJobs } from "./queue.ts";
import { settle } from "./settlement.ts";
import { reportStopped } from "./stop.ts";

/** Holds every call at the gate, so that the next owner knows for certain which have not begun. */
export function startClosing(step: Step): void {
  step.context.closing = true;
}

/** Restarts or closes the jobs of a restored agent. After too many crashes in a row, it parks and halts it. */
export function recover(step: Step): void {
  const { context } = step;
  if (!context.closing) context.crashes++;
  context.closing = false;
  const parks = context.crashes > context.limits.recoveries && !context.parked;

  for (const item of context.queue) startJobs(step, item);
  for (const call of context.calls) {
    if (call.remote && call.phase === "stopping") step.do("stopRemote", call);
    if (call.remote || call.phase === "held" || call.phase === "over") continue;
    if (call.repeatable && call.phase !== "stopping") move(step, call, "retry", { attempted: true });
    else finish(step, call, { status: "unknown", text: PLACEHOLDERS.unknown });
  }
  // Only work that runs elsewhere can still confirm that it has stopped.
  if (context.calls.some(({ phase }) => phase === "stopping")) step.do("startGrace");
  else reportStopped(step);
  if (parks) park(step);
  for (const { id } of context.chores.filter(isRunning)) step.do("runRecord", { id });
  step.raise({ type: "review" });
  // An agent restored in `interrupted` needs `inbox.done` to leave it. Other states ignore that event.
  step.do("readInbox");
}

function park(step: Step): void {
  step.context.parked = true;
  suspendRecords(step);
  step.do("publish", { type: "error", code: "parked", message: PARKED });
  step.raise({ type: "cancel", mode: "halt", failure: PARKED });
}

/** The agent has run for a while without a crash, so the earlier crashes no longer count against it. */
export function resetCrashCount(step: Step, { crashes }: ChartEventOf<"cleared">): void {
  step.context.crashes = Math.max(step.context.crashes - crashes, 0);
}

export function unpark(step: Step): void {
  if (!step.context.parked) return;
  step.context.parked = false;
  resumeRecords(step);
  step.context.crashes = 0;
  const content =
    "That halt was not the user's: your work crashed its worker several times. You are asked to resume now. " +
    "Finish what is still wanted, and check before you repeat a call that may have taken effect.";
  step.raise({ type: "queue", event: ownEvent("resumed", content) });
}

export function create(step: Step): void {
  step.context.created = true;
  step.do("notify", { type: "created" });
}

/** The sender halts the agent before this, and sends `review` after it, when the plugins have stored what they must do. */
export function startDeleting(step: Step, { id }: ChartEventOf<"delete">): void {
  step.context.deleting = id;
  endRecords(step, ({ when, outlivesTask }) => when !== "now" || !outlivesTask);
  if (step.context.created) step.do("notify", { type: "deleting" });
}

/** Waits until the work has stopped, because stopping it may need the stored data. */
export function eraseWhenStopped(step: Step): void {
  const { deleting, stop, chores } = step.context;
  if (!deleting || stop || chores.some(isRunning)) return;
  // These were running when the delete began, or have been put since.
  if (chores.some(({ ending }) => !ending)) {
    endRecords(step, ({ ending }) => !ending);
    return;
  }
  // With the calls gone, a late result is ignored.
  eraseCalls(step);
  step.do("erase", { id: deleting });
}

function eraseCalls(step: Step): void {
  for (const call of step.context.calls) move(step, call, "erase");
}

/** Keeps only the link to a parent, so that a repeated spawn cannot bring a deleted sub-agent back. */
export function finishDeleting(step: Step, { id }: ChartEventOf<"erased">): void {
  const { deleting, turn, parent, closing } = step.context;
  if (deleting !== id) return;
  eraseCalls(step);
  Object.assign(step.context, newContext(), {
    turn,
    closing,
    parent: parent && { ...parent, state: "cancelled" },
  });
  step.do("forget", { id: deleting });
  settle(step, deleting, { status: "answered", text: "" });
}
