import { existsSync } from "node:fs";
import { join } from "node:path";
import type { HistoryOptions } from "../../bus/history.ts";
import { type Target, withAgent, withClient } from "../connect.ts";
import { EXIT, type ExitCode, failureOf } from "../failure.ts";
import type { CommandHandle } from "../local/server.ts";
import { busAt, placeOf } from "../place.ts";
import { describeMessage, stampOf } from "../view/describe.ts";
import type { Printer } from "../view/printer.ts";

export async function history(options: Target & HistoryOptions, printer: Printer): Promise<ExitCode> {
  const read = (agent: CommandHandle) => agent.history({ limit: options.limit, before: options.before });
  const messages = await withAgent(options, read).catch(async (error: unknown) => {
    const place = placeOf(options);
    // Opening a folder that has no store would make one.
    if (failureOf(error).code !== "not_running" || !existsSync(join(place.dir, "store"))) throw error;
    return withClient(await busAt(place), options, read);
  });
  for (const message of messages) {
    printer.print(message, { ...describeMessage(message), stamp: stampOf(message.id, message.at) });
  }
  return EXIT.ok;
}
