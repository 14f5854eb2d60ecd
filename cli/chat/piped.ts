import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { EXIT, type ExitCode, stoppedError } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import type { Printer } from "../view/printer.ts";
import { Waiting } from "../waiting.ts";
import { HELP, readTyped, respond } from "./commands.ts";
import { transcribe } from "./transcript.ts";

/** Sends each line as it comes, and prints what follows until the input has ended and every line has settled. */
export async function chatPiped(
  agent: CommandHandle,
  {
    input,
    printer,
    signal,
  }: { input: NodeJS.ReadableStream & { isTTY?: boolean }; printer: Printer; signal: AbortSignal },
): Promise<ExitCode> {
  const done = new AbortController();
  const stop = AbortSignal.any([signal, done.signal]);
  const feed = agent.outputs({ signal: stop });
  const waiting = new Waiting(await agent.status(), await agent.inbox());
  printer.print(waiting.json, ...waiting.lines);
  const unsettled = new Set<string>();
  const changes = new EventEmitter();
  let allAnswered = true;

  async function until(isSo: () => boolean): Promise<void> {
    while (!isSo() && !stop.aborted) await once(changes, "change", { signal: stop }).catch(() => {});
  }

  async function obey(line: string): Promise<void> {
    const typed = readTyped(line);
    if (typed.command === "help") return printer.print(undefined, ...HELP);
    if (typed.command === "send") {
      unsettled.add(typed.event.id);
      return void (await agent.send(typed.event));
    }
    // A script's line arrives before the agent has asked.
    const open = typed.command === "answer" ? waiting.questions : waiting.approvals;
    await until(() => open.size > 0 || unsettled.size === 0);
    if (stop.aborted) return;
    const id = await respond(agent, typed, { waiting, echoed: input.isTTY === true });
    await until(() => !open.has(id));
  }

  async function write(): Promise<void> {
    for await (const line of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY, signal: stop })) {
      if (line.trim() !== "") await obey(line);
    }
    await until(() => unsettled.size === 0);
    done.abort();
  }

  async function read(): Promise<void> {
    for await (const update of feed) {
      printer.print(update, waiting.hear(update) ? transcribe(update) : undefined);
      if (update.type === "settled" && unsettled.delete(update.id))
        allAnswered &&= update.status === "answered";
      changes.emit("change");
    }
    if (!stop.aborted) throw stoppedError();
  }

  await Promise.all([write(), read()]).finally(() => done.abort());
  return allAnswered && unsettled.size === 0 ? EXIT.ok : EXIT.unanswered;
}
