import { isLongInteger } from "../../json.ts";

// Between numbers and strings, where nothing is lost.

const NUMBER = String.raw`-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?`;
const ONE_NUMBER = new RegExp(`^${NUMBER}$`);
const EACH_NUMBER = new RegExp(String.raw`(?:(?<![\w.])|(?<=\\[nrt]))${NUMBER}(?![\w.])`, "g");

const significantDigits = (text: string): string => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

/** Undefined for "1,234", "007", "", and a fraction with more digits than a number holds. */
export function toNumber(given: string): number | bigint | undefined {
  const text = given.trim();
  if (text.length <= 100 && isLongInteger(text)) return BigInt(text);
  if (text.length > 100 || !ONE_NUMBER.test(text)) return undefined;
  const number = Number(text);
  const isExact = significantDigits(text) === significantDigits(String(number));
  return isExact && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : undefined;
}

/**
 * How `json` spells each of its numbers, which parsing forgets: the version 1.10 is not 1.1.
 * A number that it spells in two ways maps to undefined.
 */
export function spellingsIn(json: string): Map<number, string | undefined> {
  const spellings = new Map<number, string | undefined>();
  for (const [text] of json.matchAll(EACH_NUMBER)) {
    const number = Number(text);
    spellings.set(number, spellings.has(number) && spellings.get(number) !== text ? undefined : text);
  }
  return spellings;
}
