import { styleText } from "node:util";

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

/** One string for each line of its text. The later ones are indented, clear of the labels. */
export function render({ stamp, label, text, note, color }: Line, stream: NodeJS.WritableStream): string[] {
  const paint = (format: Color | undefined, part: string): string =>
    format && part ? styleText(format, part, { stream }) : part;
  const left = stamp === undefined ? "" : `${stamp}  `;
  const name = label?.padEnd(LABEL_WIDTH) ?? "";
  const indent = " ".repeat(left.length + name.length);
  const rows = printable(text).split("\n");
  return rows.map((row, index) => {
    const margin = index === 0 ? paint("dim", left) + paint(color, name) : row && indent;
    const remark = note && index === rows.length - 1 ? paint("dim", `  (${printable(note)})`) : "";
    return margin + paint(!label || color === "dim" ? color : undefined, row) + remark;
  });
}
