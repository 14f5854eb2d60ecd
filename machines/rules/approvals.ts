import { awaitsApproval, type Call } from "../context.ts";
import { PLACEHOLDERS } from "../markers.ts";
import type { ChartEventOf, Step } from "../step.ts";
import { find, move, update } from "./call-list.ts";
import { finish } from "./calls.ts";

/** Puts a call back at the gate until a person decides. It is `held`, so a restart knows that it has not run. */
export function askApproval(step: Step, { id, reason, deadline }: ChartEventOf<"approval.needed">): void {
  const call = find(step, id);
  if (call?.phase !== "starting") return;
  move(step, call, "hold", { approval: { reason, deadline, granted: false } });
  step.do("publish", { type: "approval", callId: id, name: call.name, arguments: call.arguments, reason });
  step.raise({ type: "review" });
}

export function decideApproval(step: Step, { id, approved, reason }: ChartEventOf<"approval.given">): void {
  const call = find(step, id);
  if (!call?.approval || !awaitsApproval(call)) return;
  if (approved) update(step, call, { approval: { ...call.approval, granted: true } });
  else refuse(step, call, reason);
  step.raise({ type: "review" });
}

export function expireApprovals(step: Step, now: number): void {
  for (const call of step.context.calls.filter(awaitsApproval)) {
    if (call.approval && call.approval.deadline <= now) {
      refuse(step, call, "Nobody decided in time.");
    }
  }
}

function refuse(step: Step, call: Call, reason: string | undefined): void {
  if (call.attempted) finish(step, call, { status: "unknown", text: PLACEHOLDERS.unknown });
  else finish(step, call, { status: "skipped", text: PLACEHOLDERS.denied(reason) });
}
