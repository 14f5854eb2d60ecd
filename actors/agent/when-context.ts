import type { AgentContext } from "../../machines/context.ts";
import type { Agent } from "./agent.ts";

/** Resolves once the agent's context passes the test, or gives nothing if it does now. If the agent stops, it never does. */
export function whenContext(
  { actor, context }: Agent,
  passes: (context: AgentContext) => boolean,
): Promise<void> | undefined {
  if (passes(context())) return undefined;
  return new Promise((resolve) => {
    const subscription = actor.subscribe({
      next: () => passes(context()) && resolve(subscription.unsubscribe()),
      error() {},
    });
  });
}
