import { once } from "node:events";
import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import type { AgentRef } from "../../actors/definition.ts";
import type { ChoreType } from "../../actors/plugin/records.ts";
import { runSideSession } from "../../actors/thinking/side-session.ts";
import { asSafepointError } from "../../base/error.ts";
import { readWith } from "../../base/time/reading.ts";
import { checkHours, type Hours, hoursSchema, readInterval } from "../../base/time/recurrence.ts";
import { functionSchema } from "../../base/validation.ts";
import type { AgentEvent } from "../../machines/event.ts";

/** A regular look around by an idle agent, which leaves no trace unless it finds something. */
export interface Heartbeat {
  /** As in "30m". */
  every: string;
  /** What to look for. */
  content: string;
  /** Default: all day. */
  activeHours?: Hours;
  /** A cheap test that comes first. If it says no, the model is not called. */
  check?(agent: AgentRef & { signal: AbortSignal }): boolean | Promise<boolean>;
}

export const heartbeatSchema = z.strictObject({
  every: readWith(readInterval),
  content: z.string().min(1),
  activeHours: hoursSchema.optional(),
  check: functionSchema.optional(),
});

const BRIEFING =
  "[Side Session] This is a routine check, and you can only read here. If nothing needs an action or the " +
  "user's attention, answer HEARTBEAT_OK and nothing else. Otherwise say what you have found.";

const isAllClear = (answer: string): boolean =>
  /^(heartbeatok)?$/i.test(answer.replace(/[^\p{L}\p{N}]/gu, ""));

/** It looks in a side session, so only a finding ever reaches the trajectory or a listener. */
export const heartbeatChore: ChoreType<{ everyMs: number }> = {
  name: "heartbeat",
  schema: z.object({ everyMs: z.int() }),
  afterFailure: (agent, { everyMs }) => agent.clock.now() + everyMs,
  async run(agent, { data, due }, ended) {
    const { heartbeat } = agent.definition;
    // A worker with an older definition leaves it for one that knows it.
    if (!heartbeat) return { when: agent.clock.now() + data.everyMs };
    const activeHours = heartbeat.activeHours && hoursSchema.parse(heartbeat.activeHours);
    const hours = activeHours && checkHours(activeHours, Math.max(agent.clock.now(), due ?? 0));
    if (hours && !hours.within) return { when: hours.until };
    const event = await whileFree(agent, ended, async (signal) => {
      const wanted = await (heartbeat.check?.({ ...agent.ref(), signal }) ?? true);
      return wanted ? look(agent, { content: heartbeat.content, id: `heartbeat:${due}`, signal }) : undefined;
    });
    return { when: agent.clock.now() + data.everyMs, event };
  },
};

/** Does the work if the agent has nothing else to do, and drops it as soon as that changes. */
async function whileFree<Result>(
  agent: Agent,
  ended: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result | undefined> {
  if (!isFree(agent)) return undefined;
  const controller = new AbortController();
  const stop = (): void => controller.abort();
  const watching = agent.actor.subscribe({ next: () => isFree(agent) || stop(), error: stop });
  ended.addEventListener("abort", stop);
  try {
    return await Promise.race([
      once(controller.signal, "abort").then(() => undefined),
      work(controller.signal),
    ]);
  } catch (error) {
    if (!controller.signal.aborted) throw error;
    return undefined;
  } finally {
    watching.unsubscribe();
  }
}

function isFree({ actor }: Agent): boolean {
  const { value, context } = actor.getSnapshot();
  return value === "idle" && !context.parked && !context.closing;
}

async function look(
  agent: Agent,
  { id, content, signal }: { id: string; content: string; signal: AbortSignal },
): Promise<AgentEvent | undefined> {
  const event: AgentEvent = { id, type: "timer.trigger", source: { type: "system" }, content };
  const answer = await runSideSession(agent, {
    event,
    signal,
    purpose: "heartbeat",
    briefing: BRIEFING,
  }).catch((error) => {
    // Only the main turn can mend a trajectory that the server refuses.
    const { code } = asSafepointError(error, "model_failed");
    if (code !== "model_rejected" && code !== "model_overflow") throw error;
  });
  if (!answer) return event;
  return isAllClear(answer.text) ? undefined : { ...event, context: { youFound: answer.text } };
}
