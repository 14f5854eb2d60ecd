// An exact replacement in a file, as the model has read it: with labels for secrets, and blind to the kind of line end.
import type { Mask } from "../base/masking/mask.ts";
import { unmask } from "../base/masking/unmask.ts";

export interface Edit {
  oldText: string;
  newText: string;
  replaceAll: boolean;
}

interface Range {
  start: number;
  end: number;
}

const withLf = (text: string): string => text.replaceAll("\r\n", "\n");

/** A file as the model knows it. Nothing of a secret is in `text`, so no match can depend on one. */
class View {
  text = "";
  /** Where `text` differs from the file, and how far the file is ahead after that. */
  readonly #swaps: (Range & { ahead: number })[] = [];

  constructor(file: string, mask: Mask) {
    let from = 0;
    const swap = ({ start, end }: Range, shown: string): void => {
      this.text += file.slice(from, start) + shown;
      from = end;
      const { length } = this.text;
      this.#swaps.push({ start: length - shown.length, end: length, ahead: end - length });
    };
    const spans = mask.spans(file);
    let crlf = file.indexOf("\r\n");
    for (const span of [...spans, { start: file.length, end: file.length, label: "" }]) {
      for (; crlf >= 0 && crlf + 2 <= span.start; crlf = file.indexOf("\r\n", crlf + 2))
        if (crlf >= from) swap({ start: crlf, end: crlf + 2 }, "\n");
      swap(span, span.label);
    }
  }

  /** The same position in the file, unless it is within a label. */
  inFile(position: number): number | undefined {
    let [low, high] = [0, this.#swaps.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#swaps[middle]?.start ?? position) < position) low = middle + 1;
      else high = middle;
    }
    const { end = 0, ahead = 0 } = this.#swaps[low - 1] ?? {};
    return position < end ? undefined : position + ahead;
  }
}

function matchesIn(view: View, { oldText, replaceAll }: Edit): Range[] {
  const wanted = withLf(oldText);
  const matches: Range[] = [];
  const lineOf = (at: number): number => view.text.slice(0, at).split("\n").length;
  let first = 0;
  for (let at = view.text.indexOf(wanted); at >= 0; ) {
    const [start, end] = [view.inFile(at), view.inFile(at + wanted.length)];
    const isWhole = start !== undefined && end !== undefined;
    if (isWhole && matches.push({ start, end }) === 1) first = at;
    if (matches.length > 1 && !replaceAll)
      throw new Error(
        `Nothing was changed: oldText matches more than once, first in lines ${lineOf(first)} and ${lineOf(at)}. ` +
          "Give more of the text around it, or set replaceAll.",
      );
    at = view.text.indexOf(wanted, at + (isWhole && replaceAll ? wanted.length : 1));
  }
  if (matches.length > 0) return matches;
  const squeezed = (text: string): string => text.replace(/\s+/g, "");
  const hint = view.text.includes(wanted)
    ? "It starts or ends within a secret's label: give all of the label, or none of it."
    : squeezed(wanted) && squeezed(view.text).includes(squeezed(wanted))
      ? "The file has it with other spaces, tabs or line breaks: copy them exactly."
      : "Read the file again, and copy the text exactly.";
  throw new Error(`Nothing was changed: oldText was not found. ${hint}`);
}

/** Gives each line the end of the line that it replaces, counted from the bottom where nothing changes any more. */
function withLineEnds(text: string, { replaced, usual }: { replaced: string; usual: string }): string {
  const [lines, olds] = [text.split("\n"), replaced.split("\n")];
  let same = 0;
  const isSame = (index: number): boolean => lines.at(index) === olds.at(index)?.replace(/\r$/, "");
  while (same < Math.min(lines.length, olds.length) && isSame(-1 - same)) same++;
  const ended = lines.slice(0, -1).map((line, index) => {
    const at = index < lines.length - same ? index : index + olds.length - lines.length;
    const old = at < olds.length - 1 ? olds[at] : olds.at(-2);
    const end = old === undefined ? usual : old.endsWith("\r") ? "\r\n" : "\n";
    return line + (line.endsWith("\r") ? "\n" : end);
  });
  return ended.join("") + lines.at(-1);
}

/** The file after the edit, and the number of replacements. A label that the file does not have goes to `otherwise`. */
export function applyEdit(
  file: string,
  edit: Edit & { mask: Mask; maxChars: number; otherwise(label: string): string },
): { text: string; count: number } {
  const { mask, maxChars, otherwise } = edit;
  const bom = file.startsWith("\ufeff") ? "\ufeff" : "";
  const body = file.slice(bom.length);
  // A line that was copied with its CR, and without its LF.
  const lf = edit.oldText.endsWith("\r") && body.includes("\r\n") ? "\n" : "";
  const newText = edit.newText + lf;
  const matches = matchesIn(new View(body, mask), { ...edit, oldText: edit.oldText + lf });
  const inWholeFile = memoized((label) => unmask(label, { original: body, mask, otherwise }));
  const replacements = (usual: string) =>
    memoized((replaced) =>
      unmask(withLineEnds(newText, { replaced, usual }), {
        original: replaced,
        mask,
        otherwise: inWholeFile,
      }),
    );
  const [inCrlf, inLf] = [replacements("\r\n"), replacements("\n")];
  let text = bom;
  let from = 0;
  let lineEnd = body.indexOf("\n");
  const lastLineEnd = body.lastIndexOf("\n");
  for (const { start, end } of matches) {
    if (lineEnd < Math.min(start, lastLineEnd)) lineEnd = body.indexOf("\n", Math.min(start, lastLineEnd));
    text += body.slice(from, start) + (body[lineEnd - 1] === "\r" ? inCrlf : inLf)(body.slice(start, end));
    from = end;
    if (text.length > maxChars)
      throw new Error(`Nothing was changed: the file would pass the limit of ${maxChars} bytes.`);
  }
  return { text: text + body.slice(from), count: matches.length };
}

function memoized(compute: (key: string) => string): (key: string) => string {
  const known = new Map<string, string>();
  return (key) => {
    const value = known.get(key) ?? compute(key);
    known.set(key, value);
    return value;
  };
}
