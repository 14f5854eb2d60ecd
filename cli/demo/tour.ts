import { once } from "node:events";
import { memoryBus } from "../../bus/local/local-bus.ts";
import { createRuntime } from "../../runtime.ts";
import { EXIT, type ExitCode } from "../failure.ts";
import { offerInspector } from "../inspector.ts";
import { stopOnSignal } from "../signals.ts";
import { logger, type Printer, warn } from "../view/printer.ts";
import { OFFICE } from "./office.ts";
import { playWorkday } from "./workday.ts";

const INTRODUCTION = `The runtime is real. The models are scripted, and their token counts are made up.
Halt "alice" to see a cascade, approve the refund in "ticket-4821", or send a message. Ctrl-C ends it.`;

/** Runs a small office of scripted agents for the inspector to show, until a signal comes. */
export async function tour(port: number | undefined, printer: Printer): Promise<ExitCode> {
  const { signal } = stopOnSignal();
  const stopped = once(signal, "abort");
  const bus = memoryBus();
  const runtime = await createRuntime({ agents: OFFICE, bus, limits: { closeMs: 0 }, logger });
  let closeInspector: (() => Promise<void>) | undefined;
  try {
    printer.print({ type: "demo", model: "scripted" }, { text: INTRODUCTION });
    closeInspector = await offerInspector({ bus, port }, printer);
    playWorkday(runtime, signal).catch((error: unknown) => signal.aborted || warn(error));
    await stopped;
  } finally {
    await runtime.close();
    await closeInspector?.();
  }
  return EXIT.ok;
}
