// A tool's arguments have a schema, which tells a number from a string. So in them a long integer is a BigInt,
// and stays a bare number as JSON. Node 20's JSON can do neither, so it passes through that as a marked string.

import { randomUUID } from "node:crypto";
import { quoteLongIntegers } from "../json.ts";

/** No text can hold it by chance. */
export const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

/** A reviver. */
export const unmark = (_: string, value: unknown): unknown =>
  typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value;

export function parseArguments(text: string): unknown {
  const value: unknown = JSON.parse(text);
  const marked = quoteLongIntegers(text, MARK);
  return marked === text ? value : JSON.parse(marked, unmark);
}

/** A copy in which `change` has replaced each BigInt, or the value itself if it has none. */
export function mapBigInts<Value>(value: Value, change: (integer: bigint) => unknown): Value {
  if (typeof value === "bigint") return change(value) as Value;
  if (typeof value !== "object" || value === null) return value;
  const before = Object.entries(value);
  const after = before.map(([key, each]) => [key, mapBigInts(each, change)]);
  if (after.every(([, each], index) => Object.is(each, before[index]?.[1]))) return value;
  return Array.isArray(value) ? (after.map(([, each]) => each) as Value) : Object.fromEntries(after);
}

/** For a library that writes the JSON itself. Pass what it has written through `unmarkJson`. */
export const markBigInts = <Value>(value: Value): Value =>
  mapBigInts(value, (integer) => `${MARK}${integer}`);

export const unmarkJson = (json: string): string => json.replace(MARKED, "$1");

export const writeArguments = (value: unknown): string => unmarkJson(JSON.stringify(markBigInts(value)));
