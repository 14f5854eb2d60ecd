// The values that facts have, and how they are found in what a model writes.
import type { Random } from "./random.ts";

/** Ends every scenario's instructions. `claimsIn` reads what it asks for. */
export const ANSWER_FORMAT =
  "Codes look like ABC-1234. You can learn one only from a tool's result or from a message: never guess one. " +
  'Give the user each code that they want on a line of its own, as "name: code", where name is the name of ' +
  "the thing that it belongs to. Say so in words if a code has not come yet.";

const CODE = /(?<![A-Za-z0-9])[A-Z]{3}-\d{4}(?![A-Za-z0-9])/g;

export function newCode(random: Random): string {
  // With no vowel it spells no word, and is never the example above.
  const letter = (): string => "BCDFGHJKLMNPQRSTVWXZ".charAt(random.int(0, 19));
  return `${letter()}${letter()}${letter()}-${random.int(1000, 9999)}`;
}

/** Models like typographic hyphens and Markdown. */
const plain = (text: string): string => text.replace(/[\u2010-\u2013]/g, "-").replace(/[*_`"“”]/g, " ");

export const codesIn = (text: string): string[] => plain(text).match(CODE) ?? [];

/** A statement that a value belongs to a subject. */
export interface Claim {
  subject: string;
  value: string;
}

/** What may stand between a name and its value: a few words of one clause, and then a colon or the like. */
const LINK = /^[^.,;!?]{0,40}?(?:[:=|→—]| - |\bis\b)([^.;!?]*)/;

/** What stands between two names of a list. What follows a list could belong to any of them. */
const LISTED = /^[\s,]*(?:and|or|&)?\s*$/;

/** A lone word with digits in it passes for a value, though it has not the form of a code. */
const LOOKALIKE = /^\s*((?=[\w-]*\d)[A-Z\d][A-Z\d-]{3,})[\s|]*$/;

/** The lines of the form "name: code". Mere talk about a code claims nothing. */
export function claimsIn(text: string, subjects: readonly string[]): Claim[] {
  if (subjects.length === 0) return [];
  const longestFirst = [...subjects].sort((a, b) => b.length - a.length);
  const name = new RegExp(`(?<![\\w-])(${longestFirst.join("|")})(?![\\w-])`, "i");
  return plain(text)
    .split("\n")
    .flatMap((line) =>
      line.split(name).flatMap((part, index, parts) => {
        if (index % 2 === 0 || (index > 1 && LISTED.test(parts[index - 1] ?? ""))) return [];
        const stated = LINK.exec(parts[index + 1] ?? "")?.[1] ?? "";
        const values = LOOKALIKE.exec(stated)?.slice(1) ?? codesIn(stated);
        return values.map((value) => ({ subject: part.toLowerCase(), value }));
      }),
    );
}
