import { z } from "zod";
import type { AgentRef } from "../../actors/index.ts";
import { defineTool, type Tool } from "../../actors/index.ts";
import { refOf } from "../../base/address.ts";
import { readDuration, readTime } from "../../base/time/reading.ts";
import { nextRun, type Recurrence, readCron, readInterval } from "../../base/time/recurrence.ts";
import { describeTime, zoneSchema } from "../../base/time/zone.ts";
import { functionSchema, readOptions } from "../../base/validation.ts";
import type { Timer, Timers } from "./timers.ts";

export interface TimerToolsOptions {
  /** The IANA zone that the agent lives in. Default: UTC. */
  timezone?: string | ((agent: AgentRef) => string | undefined);
}

// Models often fill in every field, with null or "" for those that they do not mean.
const optional = (description: string) => z.string().nullish().describe(description);

const inputSchema = z.object({
  in: optional('Once, after this long: "2s", "90 minutes", "45d".'),
  at: optional("Once, at this ISO 8601 time."),
  every: optional('Again and again, this far apart: "15m". With `in` or `at`, those give the first run.'),
  cron: optional('Again and again, by a cron pattern: "30 9 * * 1-5".'),
  timezone: optional("An IANA zone for `at` and `cron`. Default: your own."),
  note: z.string().min(1).max(4000).describe("What to tell yourself when it fires."),
});

function planOf(
  input: z.infer<typeof inputSchema>,
  timezone: string,
  now: number,
): Pick<Timer, "at" | "repeat"> {
  if ((input.in && input.at) || (input.cron && (input.in || input.at || input.every))) {
    throw new Error("That is ambiguous: give one of `in`, `at` and `cron`, or `every`.");
  }
  let repeat: Recurrence | undefined;
  if (input.every) repeat = { everyMs: readInterval(input.every) };
  if (input.cron) repeat = { cron: readCron(input.cron), timezone };
  let at = repeat && nextRun(repeat, now);
  if (input.in) at = now + readDuration(input.in);
  if (input.at) at = readTime(input.at, timezone);
  if (at === undefined) throw new Error("Say when: give `in`, `at`, `every` or `cron`.");
  if (at <= now) throw new Error(`${input.at} is in the past. It is now ${describeTime(now, timezone)}.`);
  return { at, repeat };
}

const describe = ({ id, at, note, timezone, repeat }: Timer) => ({
  id,
  next: describeTime(at, timezone),
  ...repeat,
  note,
});

/**
 * `set_timer`, `list_timers` and `cancel_timer`. An agent that has them is told the time with its events.
 *
 * That line belongs to `set_timer`, so a copy such as `{ ...setTimer, needsApproval: true }` keeps it. A delay may be
 * up to ten years, and an interval one second or more. Missed runs of a cron pattern are counted up to 1,000.
 *
 * @example
 * defineAgent({ name: "assistant", model, tools: timerTools({ timezone: "Europe/Vienna" }) });
 */
export function timerTools(options: TimerToolsOptions = {}): Tool[] {
  const schema = z.strictObject({
    timezone: typeof options.timezone === "function" ? functionSchema : zoneSchema.optional(),
  });
  readOptions("timerTools", schema, options);
  const zoneFor = (agent: AgentRef, given?: string | null): string => {
    const own = typeof options.timezone === "function" ? options.timezone(refOf(agent)) : options.timezone;
    return readOptions("a timer", zoneSchema, given || own || "UTC");
  };

  const setTimer = defineTool({
    name: "set_timer",
    description: "Wake yourself later, once or repeatedly. Timers survive restarts.",
    input: inputSchema,
    withEvents: (agent) => `[Time] ${describeTime(agent.now, zoneFor(agent))}`,
    idempotent: true,
    run(input, context) {
      const timezone = zoneFor(context, input.timezone);
      const timer = {
        id: context.callId,
        note: input.note,
        timezone,
        ...planOf(input, timezone, context.now()),
      };
      context.timers.set({ ...timer, private: false });
      return describe(timer);
    },
  });
  return [setTimer, listTimers, cancelTimer];
}

const visibleIn = (timers: Timers): Timer[] => timers.list().filter((timer) => !timer.private);

const listTimers = defineTool({
  name: "list_timers",
  description: "List your timers, with the next run of each.",
  readOnly: true,
  run: (_, { timers }) => visibleIn(timers).map(describe),
});

const cancelTimer = defineTool({
  name: "cancel_timer",
  description: "Cancel one of your timers.",
  input: z.object({ timer: z.string().describe("The timer's id.") }),
  idempotent: true,
  run({ timer }, { timers }) {
    if (visibleIn(timers).some(({ id }) => id === timer.trim()) && timers.cancel(timer.trim()))
      return "Cancelled.";
    throw new Error(
      `There is no timer ${JSON.stringify(timer)}. It may have fired. list_timers shows the ids.`,
    );
  },
});
