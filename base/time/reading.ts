// Durations and times as people and models write them. Each reader throws a message that names the cause.
import { z } from "zod";
import { messageOf } from "../error.ts";
import { instantsOf, localTime } from "./zone.ts";

const SECOND = 1000;
const DAY = 86_400 * SECOND;
const LONGEST = 3650 * DAY;

const UNITS: [spelling: RegExp, ms: number][] = [
  [/^(ms|millis(econds?)?)$/, 1],
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, 60 * SECOND],
  [/^(h|hrs?|hours?)$/, 3600 * SECOND],
  [/^(d|days?)$/, DAY],
  [/^(w|wks?|weeks?)$/, 7 * DAY],
];

/** "2s", "45d", "90 minutes", "1h 30m" or ISO 8601's "PT90M", in milliseconds. */
export function readDuration(written: string): number {
  const refuse = (cause: string): never => {
    throw new Error(`${JSON.stringify(written)} ${cause}`);
  };
  const text = written.normalize("NFKC").trim().toLowerCase();
  if (/\d\s*(mo|y)|^p[^t]*m/.test(text))
    refuse("is ambiguous: months and years differ in length. Give days, or a date.");
  if (/^[\d.]+$/.test(text)) refuse('has no unit. Write it as in "90 minutes".');
  const plain = text
    .replace(/^p(?=[\dt])(.*?)t?(?=([\d.]+[hms])*$)/, "$1")
    .replace(/^(in|every) |\band\b|,(?= )|\.$/g, " ");
  let total = 0;
  const rest = plain.replace(/(\d+(?:\.\d+)?)\s*([a-z]+)/g, (part, amount, unit) => {
    const ms = UNITS.find(([spelling]) => spelling.test(unit))?.[1];
    total += Number(amount) * (ms ?? 0);
    return ms ? "" : part;
  });
  if (rest.trim() || total <= 0) refuse('is no length of time. Write it as in "2s", "90 minutes" or "45d".');
  return total <= LONGEST ? Math.ceil(total) : refuse("is longer than ten years.");
}

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;

/** An ISO 8601 time, in milliseconds since the Unix epoch. Without an offset it is on the clocks of `zone`. */
export function readTime(written: string, zone: string): number {
  const refuse = (cause: string): never => {
    throw new Error(`${JSON.stringify(written)} ${cause}`);
  };
  const [, date, hours, minutes, seconds = ":00", offset] =
    ISO_TIME.exec(written.normalize("NFKC").trim().toUpperCase()) ?? [];
  if (!date) return refuse("is ambiguous, or is no time. Write it in ISO 8601, as in 2030-01-31T09:00.");
  if (!hours) return refuse("is ambiguous: it has no time of day.");
  const text = `${date}T${hours.padStart(2, "0")}:${minutes}${seconds}Z`;
  const wall = z.iso.datetime().safeParse(text).success
    ? Date.parse(text)
    : refuse("is not a real date and time.");
  if (offset) {
    const [, sign = "+", aheadHours = 0, aheadMinutes = 0] = /([+-])(\d\d):?(\d\d)?/.exec(offset) ?? [];
    if (Number(aheadHours) > 23 || Number(aheadMinutes) > 59) refuse("has no real offset.");
    return wall - Number(`${sign}1`) * (Number(aheadHours) * 60 + Number(aheadMinutes)) * 60 * SECOND;
  }
  const [first, second] = instantsOf(wall, zone);
  if (first === undefined) return refuse(`does not occur in ${zone}: the clocks go forward then.`);
  if (second === undefined) return first;
  return refuse(
    `is ambiguous: it occurs twice in ${zone}. Give ${localTime(first, zone)} or ${localTime(second, zone)}.`,
  );
}

/** A schema that reads text with `read`, and reports what that throws. */
export const readWith = <Value>(read: (text: string) => Value) =>
  z.string().transform((text, context) => {
    try {
      return read(text);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
