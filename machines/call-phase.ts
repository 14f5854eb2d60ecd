import { type StateValueFrom, transition } from "xstate";
import type { Call } from "./context.ts";
import { type CallFacts, type CallMove, RUNNERS, toolCallChart } from "./tool-call-chart.ts";

type CallState = StateValueFrom<typeof toolCallChart>;

type Subject = Omit<Call, "phase">;

export const factsOf = ({ task, repeatable, attempted, remote }: Subject): CallFacts => ({
  isTask: task !== undefined,
  isRepeatable: repeatable,
  wasAttempted: attempted === true,
  runner: remote ? (remote.child ? "child" : "outside") : "job",
});

/** The facts as a small number, which is much cheaper to look up than a string. */
const keyOf = ({ isTask, isRepeatable, wasAttempted, runner }: CallFacts): number =>
  Number(isTask) + 2 * Number(isRepeatable) + 4 * Number(wasAttempted) + 8 * RUNNERS.indexOf(runner);

/** By state, move and facts. The chart is pure, so XState computes each answer only once in a process. */
const answers: { [From in CallState]?: { [Move in CallMove]?: CallState[] } } = {};

/** Where `toolCallChart` takes a call. A move that the chart does not allow is a bug in a rule, and throws. */
export function nextPhase(call: Subject, from: CallState, move: CallMove): CallState {
  const facts = factsOf(call);
  const key = keyOf(facts);
  const known = answers[from]?.[move]?.[key];
  if (known) return known;
  const snapshot = toolCallChart.resolveState({ value: from, context: facts });
  if (!snapshot.can({ type: move }))
    throw new Error(`The call ${call.id} cannot ${move} while ${from}: ${JSON.stringify(facts)}`);
  const [{ value }] = transition(toolCallChart, snapshot, { type: move });
  answers[from] ??= {};
  answers[from][move] ??= [];
  answers[from][move][key] = value;
  return value;
}
