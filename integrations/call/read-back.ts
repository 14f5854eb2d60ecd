// The other party often reads a code back, in a spelling of their own. Their words are stored, so it must go first.

const DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
const WORD = /[\p{L}\p{N}]+/gu;
/** A code may come back in parts, as "493" and then "817". */
const SHORTEST_PART = 3;

function plain(word: string): string {
  const lower = word.normalize("NFKC").toLowerCase();
  const digit = DIGITS.indexOf(lower === "oh" ? "zero" : lower);
  return digit < 0 ? lower : String(digit);
}

/** The whole secret, and each run of a few digits in it. */
function partsOf(secret: string): string[] {
  const whole = (secret.match(WORD) ?? []).map(plain).join("");
  const runs = [...whole.matchAll(new RegExp(`(?=(\\d{${SHORTEST_PART}}))`, "g"))].map(([, run = ""]) => run);
  return whole ? [whole, ...runs] : [];
}

/** The text with "(the secret)" in place of each stretch of words that repeats one of the secrets, or part of one. */
export function hideReadBack(text: string, secrets: readonly string[]): string {
  if (secrets.length === 0) return text;
  const words = (text.match(WORD) ?? []).map(plain);
  const joined = words.join("");
  const wordAt = words.flatMap((word, index) => Array<number>(word.length).fill(index));
  const hidden = new Set<number | undefined>();
  for (const part of secrets.flatMap(partsOf))
    for (let at = joined.indexOf(part); at >= 0; at = joined.indexOf(part, at + 1))
      for (const index of wordAt.slice(at, at + part.length)) hidden.add(index);
  let index = -1;
  return text.replace(/([^\p{L}\p{N}]*)[\p{L}\p{N}]+/gu, (whole, gap: string) => {
    if (!hidden.has(++index)) return whole;
    return hidden.has(index - 1) ? "" : `${gap}(the secret)`;
  });
}
