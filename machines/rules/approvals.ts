import { awaitsApproval, type Call, isForeground, type StoredContext, wakes } from "../context.ts";
import { PLACEHOLDERS } from "../placeholders.ts";
import { waitsForEarlier } from "../sequence.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { find, move, update } from "./call-list.ts";
import { finish, setAside } from "./calls.ts";
import { type Decision, publishDecision } from "./decisions.ts";
import { isQueueFull } from "./queue.ts";

/** Puts a call back at the gate until a person decides. It is `held`, so a restart knows that it has not run. */
export function askApproval(step: Step, { id, reason, deadline }: ChartEventOf<"approval.needed">): void {
  const call = find(step, id);
  if (call?.phase !== "starting") return;
  move(step, call, "hold", { approval: { reason, deadline, granted: false } });
  step.do("publish", { type: "approval", callId: id, name: call.name, arguments: call.arguments, reason });
  step.raise({ type: "review" });
}

/** The first decision counts. An approval is published when the call starts, since it may yet be closed at the gate. */
export function decideApproval(step: Step, { id, approved, decider }: ChartEventOf<"approval.given">): void {
  const call = find(step, id);
  if (!call?.approval || !awaitsApproval(call)) return;
  if (approved) update(step, call, { approval: { ...call.approval, granted: true, decider } });
  else refuse(step, call, { cause: "decided", ...decider });
  step.raise({ type: "review" });
}

export function expireApprovals(step: Step, now: number): void {
  for (const call of step.context.calls.filter(awaitsApproval)) {
    if (call.approval && call.approval.deadline <= now) {
      refuse(step, call, { cause: "expired", reason: "Nobody decided in time." });
    }
  }
}

function refuse(step: Step, waiting: Call, decision: Omit<Decision, "approved">): void {
  publishDecision(step, waiting, { approved: false, ...decision });
  const call = update(step, waiting, { approval: undefined });
  if (call.attempted) finish(step, call, { status: "unknown", text: PLACEHOLDERS.unknown });
  else finish(step, call, { status: "skipped", text: PLACEHOLDERS.denied(decision.reason) });
}

/** It waits for approval, or its tool awaits a sub-agent that waits for a person. */
const waitsForPerson = (call: Call, { calls, inquiries }: StoredContext): boolean =>
  awaitsApproval(call) ||
  (call.phase === "running" &&
    calls.some(
      ({ remote }) =>
        remote?.owner === call.id && inquiries.some(({ via }) => via && via.name === remote.child?.name),
    ));

/** A person may take days. If the turn waits for nothing else, and another event waits for the turn, it goes on. */
export function yieldToEvents(step: Step): void {
  const { context } = step;
  const { queue } = context;
  if (queue.length === 0) return;
  const foreground = context.calls.filter(isForeground);
  const waits = (call: Call): boolean =>
    waitsForPerson(call, context) || waitsForEarlier(call, context.calls);
  if (foreground.length === 0 || !foreground.every(waits)) return;
  // The verdict on a message may yet close these calls.
  if (queue.some(({ stage }) => stage === "routing")) return;
  if (queue.some(wakes) || isQueueFull(context)) setAside(step, foreground);
}
