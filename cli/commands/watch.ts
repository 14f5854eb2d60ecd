import { isOutput } from "../../machines/output.ts";
import { type Target, withAgent } from "../connect.ts";
import { EXIT, type ExitCode, stoppedError } from "../failure.ts";
import { stopOnSignal } from "../signals.ts";
import { describeUpdate, stampOf } from "../view/describe.ts";
import type { Printer } from "../view/printer.ts";

export function watch(options: Target & { after?: number }, printer: Printer): Promise<ExitCode> {
  return withAgent(options, async (agent) => {
    const { signal } = stopOnSignal();
    const noStamp = " ".repeat(stampOf(0, new Date().toISOString()).length);
    for await (const update of agent.outputs({ after: options.after, signal })) {
      const line = describeUpdate(update);
      printer.print(
        update,
        line && { ...line, stamp: isOutput(update) ? stampOf(update.seq, update.at) : noStamp },
      );
    }
    if (!signal.aborted) throw stoppedError();
    return EXIT.ok;
  });
}
