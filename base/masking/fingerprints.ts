// A salted hash of a long secret lets any worker find it in a text, though none has it.
import { createHash, randomBytes } from "node:crypto";
import { z } from "zod";

export const fingerprintSchema = z.object({
  reference: z.string(),
  length: z.int().positive(),
  salt: z.string(),
  /** 16 bits of a rolling hash, which spare nearly every place in a text the real one. */
  tag: z.int(),
  hash: z.string(),
});
export type Fingerprint = z.infer<typeof fingerprintSchema>;

const BASE = 0x9e3779b1;

/** Whoever has a hash can try values against it, so a code, a card number or a short password gets none. */
function isHardToGuess(value: string): boolean {
  const letters = value.match(/\p{L}/gu)?.length ?? 0;
  return new Set(value).size >= 10 && (value.length >= 32 || (value.length >= 16 && letters >= 12));
}

const hashOf = (salt: string, text: string): string =>
  createHash("sha256").update(salt).update(text).digest("base64url");

/** Calls `visit` with the start and the tag of each stretch of that length. */
function roll(text: string, length: number, visit: (start: number, tag: number) => void): void {
  let weight = 1;
  let sum = 0;
  for (let end = 0; end < text.length; end++) {
    sum = (Math.imul(sum, BASE) + text.charCodeAt(end)) | 0;
    if (end < length) weight = Math.imul(weight, BASE);
    else sum = (sum - Math.imul(weight, text.charCodeAt(end - length))) | 0;
    if (end >= length - 1) visit(end - length + 1, sum >>> 16);
  }
}

/** One for the value as it is, and one for each other way that JSON and a URL spell it. */
export function fingerprintsOf(reference: string, value: string): Fingerprint[] {
  if (!isHardToGuess(value)) return [];
  const spellings = new Set([
    value,
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value.toWellFormed()),
  ]);
  return [...spellings].map((spelling) => {
    const { length } = spelling;
    const salt = randomBytes(16).toString("base64url");
    const print = { reference, length, salt, tag: 0, hash: hashOf(salt, spelling) };
    roll(spelling, length, (_, tag) => Object.assign(print, { tag }));
    return print;
  });
}

/** The secret itself, if the text has it. */
export function findSecret(text: string, { length, salt, tag, hash }: Fingerprint): string | undefined {
  let found: string | undefined;
  roll(text, length, (start, other) => {
    if (other !== tag || found) return;
    const candidate = text.slice(start, start + length);
    if (hashOf(salt, candidate) === hash) found = candidate;
  });
  return found;
}
