import { once } from "node:events";
import { statSync } from "node:fs";
import { open } from "node:fs/promises";
import { type Address, keyOf } from "../../base/address.ts";
import { messageOf } from "../../base/error.ts";
import type { ExportRecord } from "../../bus/transfer/records.ts";
import { withRuntime } from "../connect.ts";
import { unknownAgentError } from "../existence.ts";
import { CommandError, EXIT, type ExitCode, stoppedError } from "../failure.ts";
import { readJsonLines, toJsonLine } from "../json-lines.ts";
import type { PlaceFlags } from "../place.ts";
import { confirm } from "../prompt.ts";
import type { Printer } from "../view/printer.ts";
import { writeWholeFile } from "../whole-file.ts";

const STDIO = "-";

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
  await withRuntime(options, "store", async ({ runtime }) => {
    async function* lines(records: AsyncIterable<ExportRecord>): AsyncGenerator<string> {
      let opening = "";
      for await (const record of records) {
        if (record.type === "agent") agents++;
        if (record.type === "end" && address && agents === 0) throw await unknownAgentError(runtime, address);
        // It is held back, so that nothing is printed for a mistyped name.
        if (record.type === "begin") opening = toJsonLine(record);
        else {
          yield opening + toJsonLine(record);
          opening = "";
        }
        if (record.type === "end") return;
      }
      throw stoppedError();
    }
    const chunks = lines(
      address ? runtime.agent(address.kind, address.name).export() : runtime.export({ kind }),
    );
    if (out !== STDIO) return writeWholeFile(out, chunks).catch(blaming(`Cannot write ${out}`));
    for await (const chunk of chunks) if (!process.stdout.write(chunk)) await once(process.stdout, "drain");
  });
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
