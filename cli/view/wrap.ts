import widthOf from "fast-string-width";

/** A character with its marks, a flag, or a joined emoji. `Intl.Segmenter` takes quadratic time on a long text. */
const CHARACTERS = /\p{RI}{2}|.(?:\p{M}|\p{Emoji_Modifier}|\u200d.){0,30}/gsu;

/** Chinese and Japanese put no spaces between words, so a row may end anywhere in them. */
const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}]/u;

const LINK = /^\W?https?:\/\/[!-~]+$/;

/** A tab does not wrap as other characters do. */
export const untab = (text: string): string => text.replaceAll("\t", "    ");

/** Breaks a line into rows of at most so many columns, between words where it can. A link stays whole, to be clicked. */
export function wrap(line: string, columns: number): string[] {
  const rows: string[] = [];
  let row = "";
  let used = 0;

  function add(gap: string, piece: string, width: number): void {
    if (used + gap.length + width <= columns) {
      row += gap + piece;
      used += gap.length + width;
      return;
    }
    if (row) rows.push(row);
    row = piece;
    used = width;
  }

  for (const [, gap = "", word = ""] of untab(line)
    .trimEnd()
    .matchAll(/( *)([^ ]+)/g)) {
    const width = widthOf(word);
    const fitsHere = used + gap.length + width <= columns;
    if (fitsHere || LINK.test(word) || (width <= columns && !UNSPACED.test(word))) add(gap, word, width);
    else
      for (const { 0: each, index } of word.matchAll(CHARACTERS)) add(index ? "" : gap, each, widthOf(each));
  }
  return [...rows, row];
}
