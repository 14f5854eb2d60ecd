import type { Tool } from "../../actors/index.ts";
import { systemClock } from "../../base/clock.ts";
import { hasCode, messageOf, SafepointError } from "../../base/error.ts";
import { Log } from "../../base/log.ts";
import { clip } from "../../base/text.ts";
import { catalogue, type Run } from "./catalogue.ts";
import { Connection } from "./connection.ts";
import { HttpLink } from "./http-link.ts";
import { Undelivered } from "./link.ts";
import { checkOptions, type McpServerOptions } from "./options.ts";
import { progressRelay } from "./progress.ts";
import { readResult } from "./result.ts";
import { maskFor } from "./secrets.ts";
import { Rejection } from "./session.ts";
import { StdioLink } from "./stdio-link.ts";

const REASON_CHARS = 2500;
const NOT_RUN = "The call did not run.";
const UNKNOWN = "The call may have taken effect: check before you repeat it.";

/** One connection to an MCP server, which all agents share. */
export interface McpServer {
  /**
   * The server's tools as it last listed them. It never waits, and it is fit to be a definition's `tools`.
   *
   * The list is read again in the background when the server announces a change or refuses a call as unknown or invalid,
   * after a break in the connection, and when it has expired: after the server's `ttlMs`, or else a minute. A tool is
   * left out if its schema is not an object's or is over 100,000 characters, or if it runs only as an MCP task.
   */
  readonly tools: () => readonly Tool[];
  /** Cancels the calls that still run, and ends the session or the server's processes. Close the runtime first. */
  close(): Promise<void>;
}

/**
 * Connects to an MCP server, and resolves once it has listed its tools. It rejects if that fails. A server
 * that dies later is reported to `logger`, and is connected again when it is next used.
 *
 * @example
 * const files = await mcpServer({ name: "files", command: "mcp-server-filesystem", args: ["/srv/docs"] });
 * const assistant = defineAgent({ name: "assistant", model, tools: files.tools });
 */
export async function mcpServer(options: McpServerOptions): Promise<McpServer> {
  checkOptions(options);
  const { connectMs = 30_000, clock = systemClock } = options;
  const log = new Log(options.logger);
  const subject = `The MCP server ${options.name}`;
  const mask = maskFor(options);
  const tidy = (reason: string): string =>
    clip(mask.text(reason).trim(), REASON_CHARS).replace(/(?<![.!?])$/, ".");
  // The error has no `cause`, since a logger would find headers and arguments in that.
  const failure = (problem: string, reason: string, ...advice: string[]): SafepointError =>
    new SafepointError("mcp_failed", [`${subject} ${problem}.`, tidy(reason), ...advice].join(" "));
  let tools: readonly Tool[] = [];
  let knownProblems: string[] = [];
  let isFirstList = true;

  const run: Run = async ({ tool, name, input }, context) => {
    const progress = progressRelay((text) => context.progress(mask.text(text)));
    const check = (): void => {
      if (!tools.some((now) => now.name === tool.name && now.fingerprint === tool.fingerprint))
        throw new Undelivered("It has changed or withdrawn this tool.");
    };
    const result = await connection
      .call(name, input, { signal: context.signal, onProgress: progress.take, check })
      .finally(progress.stop)
      .catch((error) => {
        const reason = messageOf(error);
        if (error instanceof Rejection) throw failure("answered with an error", reason);
        if (error instanceof Undelivered) throw failure("did not take the call", reason, NOT_RUN);
        throw failure("gave no result", reason, UNKNOWN);
      });
    return readResult(result, context, mask);
  };

  const connection = new Connection({
    createLink: () => ("url" in options ? new HttpLink(options) : new StdioLink(options, mask)),
    connectMs,
    clock,
    report: (problem, reason) => log.report(failure(problem, reason)),
    onBack: () => log.inform(`${subject} is back.`),
    onTools(listed) {
      const { tools: offered, problems, idleGuards } = catalogue(listed, options, run);
      // In a later list, an unknown name means that the server has withdrawn a tool. In the first it is misspelt, and
      // the tool would go unguarded.
      if (isFirstList && idleGuards.length > 0)
        throw new SafepointError(
          "invalid_config",
          `Bad options for mcpServer. ${idleGuards.join(" ")} Correct or remove the name.`,
        );
      isFirstList = false;
      const newProblems = problems.filter((problem) => !knownProblems.includes(problem));
      tools = Object.freeze(offered);
      knownProblems = problems;
      if (newProblems.length > 0) log.report(failure("has a problem with its tools", newProblems.join(" ")));
    },
  });
  try {
    await connection.open();
  } catch (error) {
    await connection.close();
    if (hasCode(error, "invalid_config")) throw error;
    throw failure("could not be connected", messageOf(error));
  }
  return {
    tools() {
      connection.refresh();
      return tools;
    },
    close: () => connection.close(),
  };
}
