import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import { type ChoreType, choresOf, dropChore, putChore } from "../../actors/plugin/records.ts";
import { SafepointError } from "../../base/error.ts";
import { readWith } from "../../base/time/reading.ts";
import { catchUp, type Recurrence, readCron, recurrenceSchema } from "../../base/time/recurrence.ts";
import { localTime, zoneSchema } from "../../base/time/zone.ts";
import { readOptions } from "../../base/validation.ts";
import type { AgentEvent } from "../../machines/event.ts";

/** A run that is later than this says so. */
const LATE_MS = 60_000;

/** Starts the chore id of a timer that the agent has set. */
const OWN = "timer:";

const timerSchema = z.object({
  note: z.string(),
  timezone: z.string(),
  repeat: recurrenceSchema.optional(),
  /** It is one of the developer's schedules, so its note is an instruction, and the agent cannot cancel it. */
  declared: z.boolean().optional(),
  /** Runs left out because the agent had not yet read the last. */
  skipped: z.int().optional(),
});
type TimerData = z.infer<typeof timerSchema>;

export const timerChore: ChoreType<TimerData> = {
  name: "timer",
  schema: timerSchema,
  async run(agent, { id, data, due = agent.clock.now() }) {
    const now = Math.max(agent.clock.now(), due);
    const { missed = 0, next } = data.repeat ? catchUp(data.repeat, due, now) : {};
    const left = missed + (data.skipped ?? 0);
    // A busy agent has one run of a timer waiting at most.
    if (data.repeat && agent.context().queue.some(({ event }) => event.timer === id.replace(OWN, ""))) {
      return { when: next, data: { ...data, skipped: left + 1 } };
    }
    const event: AgentEvent = {
      id: `${id}:${due}`,
      type: "timer.trigger",
      source: { type: data.declared ? "system" : "timer" },
      timer: id.replace(OWN, ""),
      content: data.note,
      context: {
        due: localTime(due, data.timezone),
        ...((now - due > LATE_MS || left > 0) && { late: true }),
        ...(left > 0 && { missed: left }),
      },
    };
    return { when: next, data: { ...data, skipped: undefined }, event };
  },
};

export interface Timer {
  id: string;
  /** The next run, in milliseconds since the Unix epoch. */
  at: number;
  /** What the agent is told when it fires. */
  note: string;
  /** For showing times. */
  timezone: string;
  repeat?: Recurrence | undefined;
}

const newTimerSchema = z.strictObject({
  id: z.string().min(1).max(100),
  at: z.number().min(0).max(Date.UTC(9999, 0)),
  note: z.string().min(1).max(4000),
  timezone: zoneSchema,
  repeat: z
    .union([
      z.object({ everyMs: z.int().min(1000) }),
      z.object({ cron: readWith(readCron), timezone: zoneSchema }),
    ])
    .optional(),
});

/** The agent's own timers. They outlive a halt and a restart. */
export interface Timers {
  /** Replaces any timer with the same id. */
  set(timer: Timer): void;
  list(): Timer[];
  /** Returns whether there was such a timer. */
  cancel(id: string): boolean;
}

export function timersOf(agent: Agent, checkLive: () => void): Timers {
  const list = (): Timer[] =>
    choresOf(agent, timerChore).flatMap(({ id, when, due, data: { declared, note, timezone, repeat } }) =>
      declared
        ? []
        : {
            id: id.slice(OWN.length),
            at: typeof when === "number" ? when : (due ?? 0),
            note,
            timezone,
            repeat,
          },
    );
  return {
    list,
    set(timer) {
      checkLive();
      const { id, at, ...data } = readOptions("a timer", newTimerSchema, timer);
      const { timers } = agent.limits;
      if (list().filter((other) => other.id !== id).length >= timers) {
        throw new SafepointError(
          "invalid_request",
          `An agent may have ${timers} timers (limits.timers). Cancel one first.`,
        );
      }
      putChore(agent, timerChore, {
        id: OWN + id,
        when: at,
        data: { ...data, note: agent.secrets.mask(data.note) },
      });
    },
    cancel(id) {
      checkLive();
      const found = list().some((timer) => timer.id === id);
      if (found) dropChore(agent, OWN + id);
      return found;
    },
  };
}
