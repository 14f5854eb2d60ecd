import type { Call } from "../context.ts";
import { PLACEHOLDERS } from "../placeholders.ts";
import type { Step } from "../step.ts";
import { finish, requestReview } from "./calls.ts";

/** Publishes `stopped` when the running calls among these have ended, or when the grace period is over. */
export function awaitStop(step: Step, aborted: readonly Call[]): void {
  const running = aborted.filter(({ phase }) => phase === "running").map(({ id }) => id);
  awaitConfirmation(step, running);
}

export function awaitConfirmation(step: Step, running: readonly string[]): void {
  const { confirmed, unconfirmed } = step.context.stop ?? { confirmed: [], unconfirmed: [] };
  step.context.stop = { confirmed, unconfirmed: [...unconfirmed, ...running] };
  if (running.length > 0) step.do("startGrace");
  else if (unconfirmed.length === 0) reportStopped(step);
}

export function confirmStop(step: Step, id: string): void {
  const { stop } = step.context;
  if (!stop?.unconfirmed.includes(id)) return;
  const unconfirmed = stop.unconfirmed.filter((other) => other !== id);
  step.context.stop = { confirmed: [...stop.confirmed, id], unconfirmed };
  if (unconfirmed.length === 0) reportStopped(step);
}

export function reportStopped(step: Step): void {
  const { context } = step;
  const { stop, parent } = context;
  if (!stop) return;
  step.do("endGrace");
  step.do("publish", { type: "stopped", ...stop });
  context.stop = null;
  if (parent && stop.unconfirmed.length > 0) context.parent = { ...parent, unconfirmed: true };
  // Remote work that has not confirmed its stop ends as "unknown", so that the agent can leave memory.
  for (const call of context.calls.filter(({ phase, remote }) => phase === "stopping" && remote)) {
    finish(step, call, { status: "unknown", text: PLACEHOLDERS.unconfirmed });
  }
  requestReview(step);
}
