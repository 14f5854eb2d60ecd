// What the declarations of the commands share.
import { type Command, Option } from "commander";
import type { ExitCode } from "./failure.ts";
import { helpAfter } from "./help-notes.ts";
import { count, oneOf } from "./option-values.ts";
import { DEFAULT_DIR } from "./place.ts";
import type { Printer } from "./view/printer.ts";

export type Start = <Options>(
  command: (options: Options, printer: Printer) => Promise<ExitCode>,
  options: Options,
) => Promise<void>;

export const commandsOf =
  (program: Command) =>
  (name: string, description: string, examples: string[]): Command =>
    program.command(name).description(description).addHelpText("after", helpAfter(name, examples));

export const withAddress = (command: Command): Command =>
  command.argument("<kind>", "the name of the agent's definition").argument("<name>", "the agent's own name");

export const withPlace = (command: Command): Command =>
  command
    .optionsGroup("Bus Options:")
    .option("--dir <folder>", `use the bus on disk in this folder (default: ${DEFAULT_DIR})`)
    .addOption(
      new Option("--nats <url>", "use NATS; commas separate several servers (env: NATS_URL)").conflicts(
        "dir",
      ),
    )
    .option("--namespace <name>", "the prefix of the NATS subjects and streams")
    .option("--creds <file>", "a NATS credentials file")
    .option("--domain <name>", "the JetStream domain, such as a hub's (env: NATS_DOMAIN)")
    .option("--api-prefix <subject>", "the prefix of an imported JetStream API (env: NATS_API_PREFIX)")
    .option("--replicas <count>", "the copies of each NATS stream", count)
    .option("--max-bytes <bytes>", "the size limit of each NATS stream", count)
    .option("--storage <type>", "where new NATS streams are kept: file or memory", oneOf(["file", "memory"]));
