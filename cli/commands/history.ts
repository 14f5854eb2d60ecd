import type { HistoryOptions } from "../../bus/history.ts";
import { type Target, withAnyAgent } from "../connect.ts";
import { EXIT, type ExitCode } from "../failure.ts";
import { describeMessage, stampOf } from "../view/describe.ts";
import type { Printer } from "../view/printer.ts";

export async function history(options: Target & HistoryOptions, printer: Printer): Promise<ExitCode> {
  const { limit, before } = options;
  const messages = await withAnyAgent(options, (agent) => agent.history({ limit, before }), "store");
  for (const message of messages) {
    printer.print(message, { ...describeMessage(message), stamp: stampOf(message.id, message.at) });
  }
  return EXIT.ok;
}
