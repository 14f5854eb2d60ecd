import { styleText } from "node:util";
import widthOf from "fast-string-width";
import { wrap } from "./wrap.ts";

type Color = "bold" | "dim" | "red" | "green" | "yellow" | "blue" | "magenta" | "cyan";

/** A line to show a person. Any of its text may be untrusted. */
export interface Line {
  /** A number or a time, before the label. */
  stamp?: string;
  label?: string;
  text: string;
  /** A remark of ours, after the text. */
  note?: string | undefined;
  /** Of the label, or of the text if there is none. `dim` covers both. */
  color?: Color;
}

const LABEL_WIDTH = 10;

/** With fewer columns than this beside the labels, wrapping is left to the terminal. */
const LEAST_ROOM = 16;

/** Control characters but for line feed and tab, and the marks that reorder text. */
const CONTROLS = /[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Escapes control characters, so that a terminal shows them and does not act on them. It uses JSON's escapes, so JSON
 * keeps its value.
 */
export const printable = (text: string): string =>
  text
    .replaceAll("\r\n", "\n")
    .replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** For a name or a remark, which could otherwise pass for a line of its own. */
export const oneLine = (text: string): string =>
  printable(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/**
 * One string for each row. The later ones are indented, clear of the labels. On a terminal, text that has a label
 * wraps at its words.
 */
export function render(
  { stamp, label, text, note, color }: Line,
  stream: NodeJS.WritableStream & { columns?: number },
): string[] {
  const paint = (format: Color | undefined, part: string): string =>
    format && part ? styleText(format, part, { stream }) : part;
  const left = stamp === undefined ? "" : `${stamp}  `;
  const name = label?.padEnd(LABEL_WIDTH) ?? "";
  const indent = " ".repeat(left.length + name.length);
  const room = (stream.columns ?? 0) - indent.length;
  const wraps = label !== undefined && room >= LEAST_ROOM;
  const rowsOf = (line: string): string[] => (wraps ? wrap(line, room) : [line]);

  const plain = printable(text).split("\n").flatMap(rowsOf);
  const rows = plain.map((row) => paint(!label || color === "dim" ? color : undefined, row));
  const remark = note ? `(${oneLine(note)})` : "";
  if (remark && wraps && widthOf(`${plain.at(-1)}  ${remark}`) > room) {
    for (const row of rowsOf(remark)) rows.push(paint("dim", row));
  } else if (remark) rows.push(rows.pop() + paint("dim", `  ${remark}`));
  return rows.map(
    (row, index) => (index === 0 ? paint("dim", left) + paint(color, name) : row && indent) + row,
  );
}
