// Asks the person at the terminal. A question goes to stderr, so that stdout holds only the result.
import { userInfo } from "node:os";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { CommandError } from "./failure.ts";
import { printable } from "./view/line.ts";

export async function promptFor(question: string, { hidden = false } = {}): Promise<string> {
  const { stdin: input, stderr } = process;
  // With no output, `readline` turns the terminal's echo off, and has none of its own.
  const lines = createInterface({
    input,
    output: hidden ? undefined : stderr,
    terminal: true,
    historySize: 0,
  });
  if (hidden) stderr.write(printable(question));
  const answer = await new Promise<string | undefined>((resolve) => {
    lines.on("close", () => resolve(undefined)).question(printable(question), resolve);
  });
  lines.close();
  if (hidden || answer === undefined) stderr.write("\n");
  if (answer === undefined) throw cancelledError();
  return answer;
}

/** Throws unless the person agrees, or has agreed with `--yes`. */
export async function confirm(consequence: string, { yes }: { yes?: boolean | undefined }): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw new CommandError("usage", `${consequence} Add --yes to go ahead.`);
  if (!/^y(es)?$/i.test((await promptFor(`${consequence} Go ahead? [y/N] `)).trim())) throw cancelledError();
}

const cancelledError = (): CommandError => new CommandError("cancelled", "Cancelled. Nothing was changed.");

/** All that is piped in, less its last line break. */
export async function pipedText(): Promise<string> {
  const bytes = await buffer(process.stdin);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r?\n$/, "");
  } catch {
    throw new CommandError("invalid_event", "The input is not UTF-8 text.");
  }
}

/** Who decides, for the record. A container's user may have no name. */
export function userName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}
