import { type Call, hasWork, isForeground, isWanted } from "../context.ts";
import type { Outcome } from "../output.ts";
import { PLACEHOLDERS, STOPPED_BY } from "../placeholders.ts";
import { isInLine } from "../sequence.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { update } from "./call-list.ts";
import { abandon, finish, requestReview, setAside } from "./calls.ts";
import { updateTask } from "./child.ts";
import { isUndecided } from "./decisions.ts";
import { haltWorking } from "./descendants.ts";
import { applyReadMetadata } from "./metadata.ts";
import { consumeAll, place, wasTaken } from "./queue.ts";
import { settle, settleOpen } from "./settlement.ts";
import { awaitStop } from "./stop.ts";
import { leaveTurn } from "./turn.ts";

type Cancel = ChartEventOf<"cancel">;

const hasNotBegun = (call: Call): boolean => isUndecided(call) || isInLine(call);

/** The `cancel` transition, in its three modes. */
export function interrupt(step: Step, cancel: Cancel): void {
  const { mode, event, ahead, again, failure } = cancel;
  const { context } = step;
  if (!again && hasWork(context)) step.do("notify", { type: "interrupted", mode });
  leaveTurn(step, { status: "interrupted", text: "" });
  if (ahead) context.ahead = [...context.ahead, { ...ahead, mode }];
  for (const call of context.calls.filter((each) => each.waits && isForeground(each))) {
    step.do("abortTool", { id: call.id });
    finish(step, call, { status: "ok", text: PLACEHOLDERS.waitEnded });
  }
  if (mode === "halt") markHalted(step);
  if (mode !== "preempt") haltWorking(step);
  if (mode === "preempt") detachWork(step, cancel);
  else if (hasWork(context)) {
    const aborted = stopWork(step, cancel);
    if (!again) awaitStop(step, aborted);
  }
  // Recorded events belong before the halt, and so before a reset that follows it.
  if (mode === "halt") consumeAll(step);
  if (mode === "halt") updateTask(step, { state: "stopping", failure });
  if (event && mode === "halt") settle(step, event.id, { status: "answered", text: "" });
  else if (event && !wasTaken(step, cancel)) place(step, { event, stage: "queued" });
  context.steps = 0;
  context.preempted = mode === "preempt";
  step.do("readInbox");
  requestReview(step);
}

/** After a halt, a late result of an earlier call must not wake the agent. */
function markHalted(step: Step): void {
  for (const call of step.context.calls) if (!call.halted) update(step, call, { halted: true });
}

/**
 * A preempt turns the running foreground calls into tasks, and skips those that have not started. A call that needs
 * approval becomes a task too. The user's own preempt closes it and the calls that wait for it, even if they are
 * tasks already.
 */
function detachWork(step: Step, { event }: Cancel): void {
  const { calls } = step.context;
  const byUser = event !== undefined && event.source.type === "user";
  const goesOn = (call: Call): boolean => call.phase === "running" || (isUndecided(call) && !byUser);
  for (const call of calls)
    if (!goesOn(call) && (isForeground(call) || (byUser && hasNotBegun(call))))
      abandon(step, call, STOPPED_BY.preempt);
  setAside(
    step,
    calls.filter((call) => isForeground(call) && goesOn(call)),
  );
}

/** Returns the calls that it has aborted, as they were before. */
function stopWork(step: Step, { mode, failure, event, sender = event }: Cancel): Call[] {
  const { context } = step;
  const halts = mode === "halt";
  const wanted = context.calls.filter(isWanted);
  const by = failure ? "runtime" : sender?.parent ? "parent" : (sender?.source.type ?? "");
  for (const call of wanted) abandon(step, call, halts ? STOPPED_BY.halt(by) : STOPPED_BY.cancel);
  for (const { event, stage } of context.queue)
    if (stage === "aside") place(step, { event, stage: "queued" });

  // Each foreground call gets a placeholder result. Tasks get none, so a `stop` entry lists them.
  const tasks = wanted
    .filter((call) => !isForeground(call) && !hasNotBegun(call))
    .map(({ id, name }) => ({ id, name }));
  if (halts) consumeAll(step);
  if (halts || tasks.length > 0)
    step.do("append", { type: "stop", mode: halts ? "halt" : "cancel", tasks, by });
  const outcome: Outcome = failure
    ? { status: "failed", text: failure }
    : { status: "interrupted", text: "" };
  // A cancel spares the events that the model has not read, and its own: it reads them next.
  settleOpen(step, outcome, ({ id, turn }) => halts || (turn <= context.turn && id !== event?.id));
  applyReadMetadata(step);
  return wanted;
}

/** The inbox has been read up to the interrupts that overtook it, so their routes are no longer needed. */
export function endOvertaking(step: Step): void {
  step.context.ahead = [];
}
