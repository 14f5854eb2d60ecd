import { z } from "zod";
import type { Plugin, PluginAgent, PluginEvent } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import { readWith } from "../../base/time/reading.ts";
import { catchUp, type Recurrence, readCron, recurrenceSchema } from "../../base/time/recurrence.ts";
import { localTime, zoneSchema } from "../../base/time/zone.ts";
import { readOptions } from "../../base/validation.ts";

declare module "../../actors/index.ts" {
  interface ToolContext {
    readonly timers: Timers;
  }
}

/** A run that is later than this says so. */
const LATE_MS = 60_000;

/** Starts the record id of a timer that the agent has set. */
const OWN = "timer:";

const timerSchema = z.object({
  note: z.string(),
  timezone: z.string(),
  repeat: recurrenceSchema.optional(),
  /** It is one of the developer's schedules, so its note is an instruction, and the agent cannot cancel it. */
  declared: z.boolean().optional(),
  /** A tool has set it for its own use. */
  private: z.boolean().optional(),
  /** Runs left out because the agent had not yet read the last. */
  skipped: z.int().optional(),
});
export type TimerData = z.infer<typeof timerSchema>;

export interface Timer {
  id: string;
  /** The next run, in milliseconds since the Unix epoch. */
  at: number;
  /** What the agent is told when it fires. */
  note: string;
  /** For showing times. */
  timezone: string;
  repeat?: Recurrence | undefined;
  /** With `false`, the model sees it in `list_timers`, and may cancel it. Default: true. */
  private?: boolean | undefined;
}

const newTimerSchema = z.strictObject({
  id: z.string().min(1).max(100),
  at: z.number().min(0).max(Date.UTC(9999, 0)),
  note: z.string().min(1).max(4000),
  timezone: zoneSchema,
  private: z.boolean().default(true),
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

export const timers: Plugin<TimerData> = {
  name: "timer",
  schema: timerSchema,
  toolContext: { timers: (agent, { checkLive }) => timersOf(agent, checkLive) },
  alarm({ id, data, at: due }, agent) {
    const now = Math.max(agent.now(), due);
    const { missed = 0, next = "delete" } = data.repeat ? catchUp(data.repeat, due, now) : {};
    const left = missed + (data.skipped ?? 0);
    const timer = id.replace(OWN, "");
    // A busy agent has one run of a timer waiting at most.
    if (data.repeat && agent.waitingEvents().some((event) => event.timer === timer))
      return { next, data: { ...data, skipped: left + 1 } };
    const event: PluginEvent = {
      id: `${id}:${due}`,
      type: "timer.trigger",
      source: { type: data.declared ? "system" : "timer" },
      timer,
      content: data.note.trim() ? data.note : "(empty)",
      context: {
        due: localTime(due, data.timezone),
        ...((now - due > LATE_MS || left > 0) && { late: true }),
        ...(left > 0 && { missed: left }),
      },
    };
    return { next, data: { ...data, skipped: undefined }, event };
  },
};

function timersOf({ records, limits, mask, now }: PluginAgent<TimerData>, checkLive: () => void): Timers {
  const list = (): Timer[] =>
    records
      .list()
      .flatMap(({ id, at = 0, data: { declared, skipped: _, ...timer } }) =>
        declared ? [] : { id: id.slice(OWN.length), at, ...timer },
      );
  return {
    list,
    set(timer) {
      checkLive();
      const { id, at, ...data } = readOptions("a timer", newTimerSchema, timer);
      if (list().filter((other) => other.id !== id).length >= limits.timers) {
        throw new SafepointError(
          "invalid_request",
          `An agent may have ${limits.timers} timers (limits.timers). Cancel one first.`,
        );
      }
      // Its event's id has its time, and an agent drops an id that it has seen.
      const due = data.repeat ? at : Math.max(at, now());
      records.put({ id: OWN + id, at: due, data: { ...data, note: mask(data.note) } });
    },
    cancel(id) {
      checkLive();
      const found = records.get(OWN + id) !== undefined;
      records.delete(OWN + id);
      return found;
    },
  };
}
