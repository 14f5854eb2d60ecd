// What the chart needs to know about spoken text.

const LETTER = /[\p{L}\p{N}]/u;

/** Text with no letter or digit, such as "...", is how the model stays silent. */
export const isSpeakable = (text: string): boolean => LETTER.test(text);

/** Only the letters and digits, since a carrier reports text in its own spelling. */
export const lettersOf = (text: string): string => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/** How many of the given letters the played ones reach. A carrier may report only the sentence that it stopped in. */
function lettersPlayed(given: string, played: string): number {
  const start = given.indexOf(played);
  return start < 0 ? played.length : start + played.length;
}

/** How many characters of an utterance were heard, by the carrier's report. A word's punctuation goes with it. */
export function charsPlayed(utterance: string, played: string): number {
  let left = lettersPlayed(lettersOf(utterance), lettersOf(played));
  let chars = 0;
  if (left === 0) return 0;
  for (const character of utterance) {
    if (left <= 0 && (LETTER.test(character) || /\s/.test(character))) break;
    left -= lettersOf(character).length;
    chars += character.length;
  }
  return chars;
}

const FILLERS = [
  ...[
    "m+h+m+",
    "h+m+",
    "m+",
    "u+h+h+u+h+",
    "u+h+",
    "u+m+",
    "a+h+a*",
    "o+h+",
    "yeah",
    "yep",
    "yup",
    "yes",
    "ok",
    "okay",
  ],
  ...["right", "alright", "allright", "sure", "isee", "gotit", "goon"],
  ...["ja", "genau", "oui", "daccord", "sí", "si", "vale", "嗯", "对", "好的?", "はい", "うん", "ええ"],
];
const ONLY_FILLERS = new RegExp(`^(?:${FILLERS.join("|")}){1,3}$`, "u");
const LONGEST_FILLER = 40;

/** These mean no. */
const REFUSAL = /\b(uh|mm)\W+\1\b/i;

/** "Mm-hmm" and "yeah, okay" are fillers. "Okay?" and "yeah, but" are not. */
export const isFiller = (text: string): boolean =>
  text.length <= LONGEST_FILLER &&
  !/[?？]/.test(text) &&
  !REFUSAL.test(text) &&
  ONLY_FILLERS.test(lettersOf(text));

/** Whether the last whole sentence is a question. An answer may come a few words into the next one. */
export const hasJustAsked = (text: string): boolean =>
  /[?？؟]/.test(text.match(/[?？؟。！]|[.!](?!\S)/g)?.at(-1) ?? "");
