// What is said on each call, and how fast.

export const WORDS_PER_MINUTE = 160;
export const FIRST_TOKEN_MS = 400;
export const TOKEN_MS = 20;

/** 20 words in 24 tokens. */
export const REPLY =
  "Thanks for waiting. Your parcel left our depot this morning, and should reach you by noon. Is there anything else?".match(
    /\s*\w+|\W/g,
  ) ?? [];

const SENTENCE = "Sorry could you also please tell me what has become of order".split(" ");

/** A sentence whose last word names the turn. */
export const sentence = (turn: string, words: number): string =>
  [...SENTENCE.slice(1 - words), turn].join(" ");

export const turnName = (caller: string, count: number): string => `${caller}-${count}`;

export function turnIn(text: string): { turn: string; caller: string } | undefined {
  const [, turn, caller] = /order ((\d+)-\d+)/.exec(text) ?? [];
  return turn && caller ? { turn, caller } : undefined;
}
