import { isInTurn, needNoWorker } from "../context.ts";
import type { DataReply } from "../data-reply.ts";
import type { Outcome } from "../output.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { turnIdOf } from "../turn-stamp.ts";
import { add } from "./call-list.ts";
import { reportWork, updateTask } from "./child.ts";
import { settleWithData } from "./data.ts";
import { applyReadMetadata, forgetPastMetadata } from "./metadata.ts";
import { isRunning } from "./plugin-records.ts";
import { settleOpen } from "./settlement.ts";

export function think(step: Step): void {
  const { context } = step;
  const { stepsPerTurn } = context.limits;
  const turn = ++context.turn;
  if (!context.turning) {
    context.firstCall = turn;
    step.do("notify", { type: "turnStarted" });
  }
  context.turning = true;
  reportWork(step);
  if (context.parent?.report) updateTask(step, { report: undefined });
  if (++context.steps <= stepsPerTurn) step.do("callModel", { turn });
  else {
    const message = `The model was called ${stepsPerTurn} times without replying. To allow more, raise limits.stepsPerTurn.`;
    step.raise({ type: "model.failed", turn, code: "step_limit", message });
  }
}

/** An interrupt aborts the model call. Its reasoning and half-written calls are discarded, and its streamed text stays. */
export function discardThought(step: Step, { mode }: ChartEventOf<"cancel">): void {
  step.do("abortModel", { mode });
}

/** Records the model's finished message at once. Its calls start when the journal has it. */
export function recordCalls(step: Step, { message, traits, refused }: ChartEventOf<"model.done">): void {
  failRefused(step, refused);
  step.do("append", message);
  if (message.text) step.do("publish", { type: "message", messageId: message.id, text: message.text });
  const origin = { turnId: turnIdOf(step.context), modelCall: step.context.turn };
  for (const [index, { id, name, arguments: input }] of message.calls.entries()) {
    const trait = traits[index];
    if (trait) add(step, "request", { id, name, arguments: input, ...origin, ...trait });
  }
}

export function recordReply(
  step: Step,
  { message, report, data, refused }: ChartEventOf<"model.done">,
): void {
  failRefused(step, refused);
  const { id: messageId, text, truncated } = message;
  step.do("append", message);
  step.do("publish", { type: "reply", messageId, text, parallel: false, ...(truncated && { truncated }) });
  endTurn(step, { status: "answered", text }, data);
  updateTask(step, { report });
}

function failRefused(step: Step, refused: ChartEventOf<"model.done">["refused"]): void {
  if (refused)
    settleOpen(step, { status: "failed", text: refused.reason }, ({ id }) => refused.ids.includes(id));
}

export function recordFailure(step: Step, { code, message }: ChartEventOf<"model.failed">): void {
  step.do("append", { type: "failure", code, message });
  step.do("publish", { type: "error", code, message });
  endTurn(step, { status: "failed", text: message });
}

/** A sub-agent whose turn has failed halts itself, so that it leaves nothing running when it reports. */
export function haltFailedChild(step: Step, { message }: ChartEventOf<"model.failed">): void {
  if (step.context.parent?.state === "working")
    step.raise({ type: "cancel", mode: "halt", failure: message });
}

export function leaveTurn(step: Step, outcome: Outcome): void {
  if (step.context.turning) step.do("notify", { type: "turnEnded", ...outcome });
  step.context.turning = false;
  forgetPastMetadata(step);
}

function endTurn(step: Step, outcome: Outcome, data?: DataReply): void {
  leaveTurn(step, outcome);
  if (data) settleWithData(step, outcome.text, data);
  else settleOpen(step, outcome, (open) => isInTurn(open, step.context));
  applyReadMetadata(step);
  step.context.steps = 0;
  // A tool that still runs here could crash the worker, so the crash count is reset only if none does.
  const { calls, chores } = step.context;
  if (needNoWorker(calls) && !chores.some(isRunning)) step.context.crashes = 0;
  step.context.preempted = false;
}
