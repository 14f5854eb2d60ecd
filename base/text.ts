// Text that goes into a prompt.

import { messageOf } from "./error.ts";
import type { Json } from "./json.ts";

const MARKER =
  /\[(?=[\s\p{Cf}]*(?:unprocessed|event|expired|handled|recorded|end of|halted|cancelled|cut off\]|failed\]|reply format\]|side session|summary|time\]|images\]|your thoughts|early results|earlier work\]|correction\]|waiting\]))/giu;

/** Spells the bracket of anything that looks like one of our markers as an escape. */
export const defuse = (text: string): string => text.replace(MARKER, "\\u005b");

/** A value as one line of JSON, in which nothing can pass for a marker or end the quotation. */
export const quote = (value: Json): string =>
  defuse(JSON.stringify(value)).replace(
    /[\u0085\u2028\u2029]/g,
    (lineEnd) => `\\u${lineEnd.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** Keeps both ends of a text that is too long, and says how much is missing. */
export function clip(text: string, limit: number): string {
  const half = Math.ceil(limit / 2);
  const gap = `\n… (${text.length - 2 * half} characters left out) …\n`;
  // Some servers refuse half of a surrogate pair, which a cut can leave.
  return (text.length > 2 * half ? text.slice(0, half) + gap + text.slice(-half) : text).toWellFormed();
}

/** Follows the transcript in one request only, after a reply that was of no use. */
export const renderCorrection = (text: string): string => `[Correction] ${text}`;

/** It never throws: a tool whose value has no JSON form has still done its work, and must not seem to have failed. */
export function toText(value: unknown): string {
  if (typeof value === "string" && value !== "") return value;
  try {
    return JSON.stringify(value, plain) ?? "(no output)";
  } catch (error) {
    return `(The call succeeded, but its result has no JSON form: ${messageOf(error)})`;
  }
}

/** `JSON.stringify` would throw on the first of these, and write the others as `{}`. */
function plain(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return value.toString();
  if (value instanceof Error) return `Error: ${value.message}`;
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Set ? [...value] : value;
}

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The bytes as text, or `undefined` if they are binary or in another encoding than UTF-8. */
export function textIn(bytes: Uint8Array): string | undefined {
  try {
    return bytes.includes(0) ? undefined : utf8.decode(bytes);
  } catch {
    return undefined;
  }
}

/** The first `chars` UTF-16 code units, or all if that is absent. It ends on no half of a surrogate pair. */
export const startOf = (text: string, chars: number | undefined): string =>
  chars === undefined ? text : text.slice(0, chars).replace(/\p{Surrogate}$/u, "");
