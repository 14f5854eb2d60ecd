import { Cron } from "croner";
import { z } from "zod";
import { messageOf } from "../error.ts";
import { readDuration, readWith } from "./reading.ts";
import { localTime, zoneSchema } from "./zone.ts";

export const recurrenceSchema = z.union([
  z.object({ everyMs: z.int() }),
  z.object({ cron: z.string(), timezone: z.string() }),
]);
export type Recurrence = z.infer<typeof recurrenceSchema>;

/** Missed runs of a cron pattern are counted one by one, so only this far. */
const MOST_MISSED = 1000;

export function readInterval(written: string): number {
  const ms = readDuration(written);
  if (ms < 1000) throw new Error(`${JSON.stringify(written)} is too often: the least is one second.`);
  return ms;
}

export function readCron(written: string): string {
  const pattern = written.trim().replace(/\s+/g, " ").replaceAll(", ", ",");
  try {
    // croner would take anything with a colon for a date.
    if (pattern.includes(":")) throw new Error("expected five fields, as in 30 9 * * 1-5");
    if (!new Cron(pattern).nextRun()) throw new Error("it matches no date");
    return pattern;
  } catch (error) {
    throw new Error(`${JSON.stringify(written)} is no cron pattern: ${messageOf(error)}`);
  }
}

/** The first run after `time`, which is always later than it. */
export function nextRun(recurrence: Recurrence, time: number): number | undefined {
  if ("everyMs" in recurrence) return time + recurrence.everyMs;
  const cron = new Cron(recurrence.cron, { timezone: recurrence.timezone });
  // In the hour that repeats when the clocks go back, croner can name a time from its first pass.
  for (let from = time; ; from += 60_000) {
    const next = cron.nextRun(new Date(from))?.getTime();
    if (next === undefined || next > time) return next;
  }
}

/** For a run that was due and happens `now`: how many later ones it stands for, and when the next one is. */
export function catchUp(
  recurrence: Recurrence,
  due: number,
  now: number,
): { missed: number; next?: number | undefined } {
  if ("everyMs" in recurrence) {
    const missed = Math.floor((now - due) / recurrence.everyMs);
    return { missed, next: due + (missed + 1) * recurrence.everyMs };
  }
  let missed = 0;
  let next = nextRun(recurrence, due);
  while (next !== undefined && next <= now) next = nextRun(recurrence, ++missed < MOST_MISSED ? next : now);
  return { missed, next };
}

/** A part of each day, which may run past midnight. */
export interface Hours {
  /** As in "22:00". */
  from: string;
  to: string;
  timezone: string;
}

const timeOfDay = readWith((written) => {
  const [, hours, minutes = "00", half] =
    /^(\d\d?)(?:[:.](\d\d)(?::00)?)?\s*(am|pm)?$/i.exec(written.trim()) ?? [];
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hours);
  if (!(Number(hours) <= (half ? 12 : 24) && Number(minutes) < 60))
    throw new Error('expected a time of day, as in "22:00"');
  return `${String(hour % 24).padStart(2, "0")}:${minutes}`;
});

export const hoursSchema = z
  .strictObject({ from: timeOfDay, to: timeOfDay, timezone: zoneSchema })
  .refine(({ from, to }) => from !== to, "from and to are the same, which could mean always or never");

/** Whether `time` lies in these hours, and when that next changes. They must have been through `hoursSchema`. */
export function checkHours({ from, to, timezone }: Hours, time: number): { within: boolean; until: number } {
  const clock = localTime(time, timezone).slice(11, 16);
  const within = from < to ? clock >= from && clock < to : clock >= from || clock < to;
  const [hour, minute] = (within ? to : from).split(":");
  return {
    within,
    until: nextRun({ cron: `${Number(minute)} ${Number(hour)} * * *`, timezone }, time) ?? time,
  };
}
