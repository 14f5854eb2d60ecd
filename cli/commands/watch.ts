import { isOutput } from "../../machines/output.ts";
import { type Target, withAnyAgent } from "../connect.ts";
import { EXIT, type ExitCode, failureOf, stoppedError } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import { stopOnSignal } from "../signals.ts";
import { describeUpdate, stampOf } from "../view/describe.ts";
import { type Printer, warn } from "../view/printer.ts";
import { Waiting } from "../waiting.ts";

export function watch(options: Target & { after?: number }, printer: Printer): Promise<ExitCode> {
  return withAnyAgent(options, async (agent) => {
    const { signal } = stopOnSignal();
    const noStamp = " ".repeat(stampOf(0, new Date().toISOString()).length);
    const { after } = options;
    const feed = agent.outputs({ after, signal });
    const waiting = await waitingIn(agent);
    printer.print(waiting.json, ...waiting.lines.map((line) => ({ ...line, stamp: noStamp })));
    for await (const update of feed) {
      const line = waiting.hear(update) || after !== undefined ? describeUpdate(update) : undefined;
      const stamp = isOutput(update) ? stampOf(update.seq, update.at) : noStamp;
      printer.print(update, line && { ...line, stamp });
    }
    if (!signal.aborted) throw stoppedError();
    return EXIT.ok;
  });
}

/** The outputs of an agent whose journal is damaged can still be followed. */
async function waitingIn(agent: CommandHandle): Promise<Waiting> {
  try {
    return new Waiting(await agent.status(), await agent.inbox());
  } catch (error) {
    if (failureOf(error).code !== "unreadable_journal") throw error;
    warn(error);
    return new Waiting({ calls: [] });
  }
}
