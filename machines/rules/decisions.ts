// Each `approval` output is followed by exactly one `decision`, which is approved only if the call starts.
import type { Call } from "../context.ts";
import type { Relay } from "../relay.ts";
import type { Step } from "../step.ts";

export type Decision = Omit<Extract<Relay, { type: "decision" }>, "type" | "callId" | "name">;

export const isUndecided = ({ phase, approval }: Call): boolean =>
  (phase === "held" || phase === "starting") &&
  approval !== undefined &&
  (!approval.granted || approval.decider !== undefined);

export function publishDecision(step: Step, { id, name }: Pick<Call, "id" | "name">, made: Decision): void {
  step.do("publish", { type: "decision", callId: id, name, ...made });
}
