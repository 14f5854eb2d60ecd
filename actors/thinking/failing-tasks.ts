// A task that fails wakes the model, which may start it again. No turn is long, so `stepsPerTurn` would never end that.
import { SafepointError } from "../../base/error.ts";
import { openEvents } from "../../machines/open-events.ts";
import type { CallTraits } from "../../machines/step.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";

/** One failure is forgotten in each such time, so a monitor that breaks now and then can be restarted for ever. */
const FORGET_MS = 10 * 60_000;

/** Counts the failures in a row that a new background call follows, and refuses it after too many. */
export function boundRestarts(agent: Agent, name: string, traits: CallTraits): CallTraits {
  if (!traits.background) return traits;
  const { context, clock, limits, trajectory } = agent;
  const tasks = context().calls.filter((call) => call.name === name && call.task);
  const last = tasks.findLast(({ task }) => task !== "running");
  if (last?.task !== "failed" || openEvents(agent).some(({ task }) => !task)) return traits;
  const forgotten = Math.floor(Math.max(clock.now() - (last.startedAt ?? clock.now()), 0) / FORGET_MS);
  // A model that does not wait for its tasks has started further ones since.
  const counts = tasks.flatMap((call) =>
    call === last || call.task === "running" ? (call.failures ?? 0) : [],
  );
  const failures = Math.max(Math.max(...counts) + 1 - forgotten, 0);
  if (failures < limits.stepsPerTurn) return { ...traits, failures };

  const problem = `The task ${name} has failed ${failures} times in a row, and is not started again until a new event comes.`;
  const newest = trajectory.entries.findLast((entry) => entry.type === "result");
  if (!newest?.text.includes(problem))
    emitError(agent, new SafepointError("step_limit", "To allow more, raise limits.stepsPerTurn."), problem);
  return { readOnly: true, repeatable: true, background: false, fault: `${problem} Say what went wrong.` };
}
