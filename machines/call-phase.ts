import { type StateValueFrom, transition } from "xstate";
import type { Call } from "./context.ts";
import { type CallFacts, type CallMove, toolCallChart } from "./tool-call-chart.ts";

type CallState = StateValueFrom<typeof toolCallChart>;

/** A call in any state of its chart, including the two in which it is not stored. */
type Subject = Omit<Call, "phase"> & { phase: CallState };

export const factsOf = ({ task, repeatable, attempted, remote }: Subject): CallFacts => ({
  isTask: task !== undefined,
  isRepeatable: repeatable,
  wasAttempted: attempted === true,
  runner: remote ? (remote.child ? "child" : "outside") : "job",
});

/** The chart is pure and has few inputs, so XState computes each answer once in a process. */
const answers = new Map<string, CallState>();

/** Where `toolCallChart` takes a call. A move that the chart does not allow is a bug in a rule, and throws. */
export function nextPhase(call: Subject, move: CallMove): CallState {
  const facts = factsOf(call);
  const key = `${call.phase} ${move} ${Object.values(facts)}`;
  const known = answers.get(key);
  if (known) return known;
  const snapshot = toolCallChart.resolveState({ value: call.phase, context: facts });
  if (!snapshot.can({ type: move }))
    throw new Error(`The call ${call.id} cannot ${move} while ${call.phase}: ${JSON.stringify(facts)}`);
  const [{ value }] = transition(toolCallChart, snapshot, { type: move });
  answers.set(key, value);
  return value;
}
