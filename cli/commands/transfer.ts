import { once } from "node:events";
import { statSync } from "node:fs";
import { open } from "node:fs/promises";
import { type Address, keyOf } from "../../base/address.ts";
import { messageOf } from "../../base/error.ts";
import type { ExportRecord } from "../../bus/transfer/records.ts";
import { withRuntime } from "../connect.ts";
import { unknownAgentError } from "../existence.ts";
import { CommandError, EXIT, type ExitCode, failureOf, stoppedError } from "../failure.ts";
import { readJsonLines, toJsonLine } from "../json-lines.ts";
import type { PlaceFlags } from "../place.ts";
import { confirm } from "../prompt.ts";
import type { Printer } from "../view/printer.ts";
import { writeWholeFile } from "../whole-file.ts";

const STDIO = "-";
/** An export that lacks a damaged agent must not replace the backup that has it. */
const INCOMPLETE = ".incomplete";

const counted = (count: number): string => `${count} agent${count === 1 ? "" : "s"}`;

export async function exportAgents(
  options: PlaceFlags & Partial<Address> & { out?: string; yes?: boolean },
  printer: Printer,
): Promise<ExitCode> {
  const { kind, name, out = STDIO } = options;
  const address = kind === undefined || name === undefined ? undefined : { kind, name };
  if (address) keyOf(address);
  if (out !== STDIO && statSync(out, { throwIfNoEntry: false })?.isFile()) {
    await confirm(`This replaces ${out}.`, options);
  }
  let agents = 0;
  /** It comes after the last record. The other trees are still worth keeping, so it is thrown once they are written. */
  let damage: unknown;
  await withRuntime(options, "store", async ({ runtime }) => {
    async function* lines(records: AsyncIterable<ExportRecord>): AsyncGenerator<string> {
      let opening = "";
      let hasEnded = false;
      try {
        for await (const record of records) {
          if (record.type === "agent") agents++;
          hasEnded = record.type === "end";
          // It is held back, so that nothing is printed for a mistyped name or place.
          if (record.type === "begin") opening = toJsonLine(record);
          else if (agents > 0) {
            yield opening + toJsonLine(record);
            opening = "";
          }
        }
      } catch (error) {
        if (!hasEnded || agents === 0) throw error;
        damage = error;
      }
      if (!hasEnded) throw stoppedError();
      if (address && agents === 0) throw await unknownAgentError(runtime, address);
      // An empty export must not replace a backup.
      if (agents === 0)
        throw new CommandError(
          "unknown_agent",
          "There is no agent to export. Check --dir, or --nats and --namespace.",
        );
    }
    const chunks = lines(
      address ? runtime.agent(address.kind, address.name).export() : runtime.export({ kind }),
    );
    if (out !== STDIO)
      return writeWholeFile(out, chunks, () => (damage ? INCOMPLETE : "")).catch(
        blaming(`Cannot write ${out}`),
      );
    for await (const chunk of chunks) if (!process.stdout.write(chunk)) await once(process.stdout, "drain");
  });
  if (damage) {
    const { code, message } = failureOf(damage);
    const where = out === STDIO ? "The output" : `A file that ends in ${INCOMPLETE}, beside ${out},`;
    throw new CommandError(code, `${message} ${where} has the other ${counted(agents)}.`);
  }
  if (out !== STDIO) printer.print({ file: out, agents }, { text: `Exported ${counted(agents)} to ${out}.` });
  return EXIT.ok;
}

export async function importAgents(
  options: PlaceFlags & { file?: string },
  printer: Printer,
): Promise<ExitCode> {
  const { file = STDIO } = options;
  if (file === STDIO && process.stdin.isTTY)
    throw new CommandError("usage", "Name an export's file, or pipe one in.");
  const blameFile = blaming(`Cannot read ${file}`);
  const input = file === STDIO ? process.stdin : (await open(file).catch(blameFile)).createReadStream();
  try {
    const summary = await withRuntime(options, "newStore", ({ runtime }) =>
      runtime.import(readJsonLines(input)).catch(blameFile),
    );
    const { imported, skipped } = summary;
    const note = skipped.length > 0 ? `${counted(skipped.length)} already there` : undefined;
    printer.print(summary, { text: `Imported ${counted(imported.length)}.`, note });
    return EXIT.ok;
  } finally {
    input.destroy();
  }
}

/** Names the file in an error of the system, and passes any other on. */
const blaming =
  (problem: string) =>
  (error: unknown): never => {
    throw Object(error).syscall ? new CommandError("bad_file", `${problem}: ${messageOf(error)}`) : error;
  };
