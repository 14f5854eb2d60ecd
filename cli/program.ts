import { Command, CommanderError } from "commander";
import { VERSION } from "../base/version.ts";
import { CommandError, EXIT, type ExitCode, exitCodeOf, failureOf } from "./failure.ts";
import { addCommands } from "./grammar.ts";
import { createPrinter, type Printer, warn } from "./view/printer.ts";

const OVERVIEW = `
Examples:
  safepoint demo
  safepoint init my-agent
  safepoint serve agent.ts
  safepoint chat assistant alice
  safepoint send assistant alice --wait "What is on today?"

Exit codes:
  0  success
  1  any other failure
  2  a usage error, a bad event, or an unknown kind or agent
  3  the event did not settle as answered, or a wait ran out
  4  the bus is unreachable, locked or has no server`;

/** Runs one command line. */
export async function run(args: string[]): Promise<ExitCode> {
  const program = new Command("safepoint")
    .description("Run LLM agents that can be interrupted at any moment, and talk to them.")
    .version(VERSION)
    .option("--json", "print JSON lines on stdout, errors too")
    .addHelpText("after", OVERVIEW)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError() {} })
    .exitOverride();
  const printer = (): Printer =>
    createPrinter({ json: program.opts().json === true, output: process.stdout });
  let exitCode: ExitCode = EXIT.ok;

  addCommands(program, async (command, options) => {
    exitCode = await command(options, printer());
  });
  try {
    await program.parseAsync(args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return EXIT.ok;
    const failure = failureOf(error instanceof CommanderError ? toUsageError(error) : error);
    if (printer().json) printer().print({ error: failure });
    else warn(failure.message);
    return exitCodeOf(failure);
  }
}

function toUsageError({ code, message }: CommanderError): CommandError {
  if (code === "commander.help") return new CommandError("usage", "Name one of the commands.");
  // The value of a misspelt option may be a secret.
  const problem = message.replace(/^error: /, "").replace(/^(unknown option '[^=]*)=.*'/s, "$1'");
  return new CommandError("usage", `${problem}\nAdd --help to see the usage.`);
}
