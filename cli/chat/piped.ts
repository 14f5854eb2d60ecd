import { createInterface } from "node:readline";
import { EXIT, type ExitCode, stoppedError } from "../failure.ts";
import type { CommandHandle } from "../local/server.ts";
import type { Printer } from "../view/printer.ts";
import { eventIn, transcribe } from "./transcript.ts";

/** Sends each line as it comes, and prints what follows until the input has ended and every line has settled. */
export async function chatPiped(
  agent: CommandHandle,
  { input, printer, signal }: { input: NodeJS.ReadableStream; printer: Printer; signal: AbortSignal },
): Promise<ExitCode> {
  const done = new AbortController();
  const stop = AbortSignal.any([signal, done.signal]);
  const feed = agent.outputs({ signal: stop });
  const unsettled = new Set<string>();
  let allSent = false;
  let allAnswered = true;

  async function write(): Promise<void> {
    for await (const line of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY, signal: stop })) {
      if (line.trim() === "") continue;
      const event = eventIn(line);
      unsettled.add(event.id);
      await agent.send(event);
    }
    allSent = true;
    if (unsettled.size === 0) done.abort();
  }

  async function read(): Promise<void> {
    for await (const update of feed) {
      printer.print(update, transcribe(update));
      if (update.type !== "settled" || !unsettled.delete(update.id)) continue;
      allAnswered &&= update.status === "answered";
      if (allSent && unsettled.size === 0) done.abort();
    }
    if (!stop.aborted) throw stoppedError();
  }

  await Promise.all([write(), read()]).finally(() => done.abort());
  return allAnswered && unsettled.size === 0 ? EXIT.ok : EXIT.unanswered;
}
