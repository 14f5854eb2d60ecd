import { hasWork, isAtRest } from "./context.ts";
import type { RestoredState } from "./journal/replay.ts";

/**
 * Whether deleting the agent would cut something short: work, a task for its parent, a wait for a person, anything
 * that is due later, or a fault that an operator has yet to mend. The records of the plugin `asker` do not count.
 */
export function isEngaged(
  { state, context, damage }: Pick<RestoredState, "state" | "context" | "damage">,
  asker: string,
): boolean {
  const { parked, parent, inquiries, working, chores } = context;
  return (
    !isAtRest(state, { ...context, chores: [] }) ||
    hasWork(context) ||
    parent?.state === "working" ||
    parent?.state === "stopping" ||
    inquiries.length + working.length > 0 ||
    chores.some(({ type, when }) => type !== asker && when !== "never") ||
    parked ||
    damage !== undefined
  );
}
