// JSON at the edges. A long integer is one beyond ±(2^53 − 1), which `JSON.parse` would round. It is read as a
// string of its digits, so all that lies within is plain JSON.

import { z } from "zod";

const MAY_HAVE_ONE = /\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d/;
/** An escape, a quote or a number. To match whole strings instead would overflow the stack on a huge one. */
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

export const isLongInteger = (text: string): boolean =>
  /^-?[1-9]\d{15,}$/.test(text) && !Number.isSafeInteger(Number(text));

/** Puts each long integer of a JSON text in quotes, behind `prefix`. The text must not start inside a string. */
export function quoteLongIntegers(json: string, prefix = ""): string {
  if (!MAY_HAVE_ONE.test(json)) return json;
  let inString = false;
  return json.replace(TOKEN, (token) => {
    if (token === '"') inString = !inString;
    return !inString && isLongInteger(token) ? `"${prefix}${token}"` : token;
  });
}

/** As `JSON.parse`, but a long integer becomes a string of its digits. */
export function parseJson(text: string): unknown {
  // The text itself comes first, so that an error is about what the sender wrote.
  const value: unknown = JSON.parse(text);
  const quoted = quoteLongIntegers(text);
  return quoted === text ? value : JSON.parse(quoted);
}

/** As `JSON.stringify`, but a BigInt becomes a string of its digits. */
export function writeJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    // Only now, since a replacer is several times slower.
    return JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each));
  }
}

/** Any value that JSON can hold. */
export type Json = z.core.util.JSONType;

/** Of any realm, and whatever its keys are named. */
function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function isJson(value: unknown): boolean {
  if (typeof value !== "object")
    return typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
  if (value === null) return true;
  if (!Array.isArray(value) && !isPlainObject(value)) return false;
  // Unlike `every`, a loop visits an array's holes.
  for (const item of Array.isArray(value) ? value : Object.values(value)) if (!isJson(item)) return false;
  return true;
}

/** As `z.json()`, but it makes no copy, and zod can compile a schema that contains it. */
export const jsonValue = z.unknown().refine(isJson, "expected JSON") as z.ZodType<Json, Json>;

export const isDeeperThan = (value: unknown, depth: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (depth === 0 || Object.values(value).some((inner) => isDeeperThan(inner, depth - 1)));
