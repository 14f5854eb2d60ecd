import { z } from "zod";
import type {
  AgentDefinition,
  AgentRef,
  Metadata,
  Plugin,
  PluginAgent,
  PluginEvent,
} from "../../actors/index.ts";
import { refOf } from "../../base/address.ts";
import { asSafepointError } from "../../base/error.ts";
import { readWith } from "../../base/time/reading.ts";
import type { Hours } from "../../base/time/recurrence.ts";
import { checkHours, hoursSchema, readInterval } from "../../base/time/recurrence.ts";
import { functionSchema } from "../../base/validation.ts";
import type { Declaration } from "../declaration/index.ts";
import { reconcileRecords } from "../declaration/index.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition<Meta> {
    /** Has an idle agent look around at intervals. If the model answers `HEARTBEAT_OK`, the only output is `usage`. */
    readonly heartbeat?: Heartbeat<Meta>;
  }
}

/** A regular look around by an idle agent, which leaves no trace unless it finds something. */
export interface Heartbeat<Meta = Metadata> {
  /** As in "30m". */
  every: string;
  /** What to look for. */
  content: string;
  /** Default: all day. */
  activeHours?: Hours;
  /** A cheap test that comes first. If it says no, the model is not called. */
  check?(agent: AgentRef<Meta> & { signal: AbortSignal }): boolean | Promise<boolean>;
}

export const heartbeatSchema = z.strictObject({
  every: readWith(readInterval),
  content: z.string().min(1),
  activeHours: hoursSchema.optional(),
  check: functionSchema.optional(),
});

const BRIEFING =
  "[Side Session] This is a routine check. If nothing needs an action or the " +
  "user's attention, answer HEARTBEAT_OK and nothing else. Otherwise say what you have found.";

const isAllClear = (answer: string): boolean =>
  /^(heartbeatok)?$/i.test(answer.replace(/[^\p{L}\p{N}]/gu, ""));

type Beat = { everyMs: number };

export function heartbeatPlugin({ heartbeat }: AgentDefinition, declaration: Declaration): Plugin<Beat> {
  const settings = heartbeat && heartbeatSchema.parse(heartbeat);
  const plugin: Plugin<Beat> = {
    name: "heartbeat",
    schema: z.object({ everyMs: z.int() }),
    async alarm({ data, at }, agent, ended) {
      // A worker with an older definition leaves it for one that has the heartbeat.
      if (!heartbeat) return { next: agent.now() + data.everyMs };
      const hours = settings?.activeHours && checkHours(settings.activeHours, Math.max(agent.now(), at));
      if (hours && !hours.within) return { next: hours.until };
      const event = await whileIdle(agent, ended, async (signal) => {
        const isWanted = await (heartbeat.check?.({ ...refOf(agent), signal }) ?? true);
        return isWanted && !signal.aborted
          ? look(agent, { id: `heartbeat:${at}`, content: heartbeat.content }, signal)
          : undefined;
      });
      return { next: agent.now() + data.everyMs, event };
    },
    afterFailure: ({ data }, agent) => agent.now() + data.everyMs,
  };
  declaration.onApply((agent) => {
    const everyMs = settings?.every;
    const wanted = everyMs
      ? [{ id: "heartbeat", data: { everyMs }, firstRun: () => agent.now() + everyMs }]
      : [];
    reconcileRecords(agent.for(plugin), wanted, (data) => data);
  });
  return plugin;
}

/** Does the work if the agent has nothing else to do, and drops it as soon as that changes. */
async function whileIdle<Result>(
  agent: PluginAgent<Beat>,
  ended: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result | undefined> {
  if (!agent.isIdle) return undefined;
  const controller = new AbortController();
  const signal = AbortSignal.any([ended, controller.signal]);
  const becameBusy = agent.until(() => !agent.isIdle, signal).then(() => undefined);
  return Promise.race([becameBusy, work(signal)]).finally(() => controller.abort());
}

/** It looks in a side session, so only a finding ever reaches the trajectory or a listener. */
async function look(
  agent: PluginAgent<Beat>,
  beat: PluginEvent,
  signal: AbortSignal,
): Promise<PluginEvent | undefined> {
  const event: PluginEvent = { ...beat, type: "timer.trigger", source: { type: "system" } };
  const answer = await agent
    .sideSession({ event, signal, purpose: "heartbeat", briefing: BRIEFING })
    .catch((error) => {
      // Only the main turn can repair a trajectory that the server refuses.
      const { code } = asSafepointError(error, "model_failed");
      if (code !== "model_rejected" && code !== "model_overflow") throw error;
    });
  if (answer === undefined) return event;
  return isAllClear(answer) ? undefined : { ...event, context: { youFound: answer } };
}
