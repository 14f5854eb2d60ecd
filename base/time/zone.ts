import { z } from "zod";

const DAY_MS = 86_400_000;
const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const formats = new Map<string, Intl.DateTimeFormat>();

function formatIn(zone: string): Intl.DateTimeFormat {
  const format =
    formats.get(zone) ?? new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
  formats.set(zone, format);
  return format;
}

/** A zone by its IANA name, in any letter case. An abbreviation such as CST stands for several, and is refused. */
export const zoneSchema = z.string().transform((written, context) => {
  const name = written.trim().replaceAll(" ", "_");
  try {
    if (/^(utc|gmt|z)$/i.test(name)) return "UTC";
    if (name.includes("/"))
      return new Intl.DateTimeFormat("en-US", { timeZone: name }).resolvedOptions().timeZone;
  } catch {
    // It is reported below, like any other name that is no zone's.
  }
  context.addIssue(
    `${JSON.stringify(written)} names no one time zone; expected one such as America/New_York`,
  );
  return z.NEVER;
});

function offsetAt(time: number, zone: string): { text: string; ms: number } {
  const [text = "+00:00", sign = "+", hours = 0, minutes = 0] =
    /([+-])(\d\d):(\d\d)/.exec(formatIn(zone).format(time)) ?? [];
  return { text, ms: Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000 };
}

/** ISO 8601 to the second, as the clocks in that zone show it. */
export function localTime(time: number, zone: string): string {
  const { text, ms } = offsetAt(time, zone);
  return new Date(time + ms).toISOString().slice(0, 19) + text;
}

/** The instants at which that zone's clocks show what UTC's show at `wall`: none or two, when they are changed. */
export function instantsOf(wall: number, zone: string): number[] {
  const offsets = new Set([wall - DAY_MS, wall + DAY_MS].map((time) => offsetAt(time, zone).ms));
  return [...offsets].map((ms) => wall - ms).filter((time) => time + offsetAt(time, zone).ms === wall);
}

export function describeTime(time: number, zone: string): string {
  const local = localTime(time, zone);
  const weekday = WEEKDAYS[new Date(local.slice(0, 10)).getUTCDay()];
  return `${weekday} ${local} (${zone})`;
}
