import { failureOf } from "../failure.ts";
import { toJsonLine } from "../json-lines.ts";
import { type Line, printable, render } from "./line.ts";

export interface Printer {
  readonly json: boolean;
  /** Prints one fact: `value` for a program, or else `lines` for a person. Either may be absent. */
  print(value: object | undefined, ...lines: (Line | undefined)[]): void;
}

export function createPrinter({ json, output }: { json: boolean; output: NodeJS.WritableStream }): Printer {
  return {
    json,
    print(value, ...lines) {
      const rows = json ? [] : lines.flatMap((line) => (line ? render(line, output) : []));
      if (json && value) output.write(toJsonLine(value));
      else if (rows.length > 0) output.write(`${rows.join("\n")}\n`);
    },
  };
}

/** Writes to stderr by way of the console, which a chat takes over while it has the screen. */
export const warn = (problem: unknown): void =>
  console.error(printable(`safepoint: ${failureOf(problem).message}`));

const log = (_: unknown, message: string): void => warn(message);

export const logger = { error: log, info: log };
