/** @import { Row } from "../roster/summary.ts" */

const CLOCK = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @param {number} at */
export const clock = (at) => CLOCK.format(at);
/** @param {number} at */
export const preciseClock = (at) => `${clock(at)}.${String(at % 1000).padStart(3, "0")}`;
/** @param {number} at */
export const date = (at) => DATE.format(at);

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.round(ms / 60_000)} min`;
  return `${(ms / 3_600_000).toFixed(1)} h`;
}

/**
 * Spells out invisible characters as JSON would. Some of them reorder the text, so that 9001 reads as 1009.
 * @param {string} text
 */
export const revealed = (text) =>
  text.replace(/\p{Cf}/gu, (found) =>
    found.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );

/**
 * A sub-agent's name is made of ids, so its task says more.
 * @param {Row} row
 */
export const titleOf = (row) => row.task ?? row.name;

/** @type {Record<string, string>} */
const WORDS = { stopping: "asked to stop, still running", provider: "waiting for the provider" };

/** @param {string} status Of an agent, or of a call. */
export const wordsFor = (status) => WORDS[status] ?? status;
