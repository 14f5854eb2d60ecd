import { once } from "node:events";
import { EXIT, type ExitCode } from "../failure.ts";
import { hostModule } from "../host.ts";
import { type InspectFlags, offerInspector } from "../inspector.ts";
import { offerLocally } from "../local/server.ts";
import type { PlaceFlags } from "../place.ts";
import { stopOnSignal } from "../signals.ts";
import type { Printer } from "../view/printer.ts";

export async function serve(
  options: PlaceFlags & InspectFlags & { module: string },
  printer: Printer,
): Promise<ExitCode> {
  const { runtime, bus, kinds, where, dir, close } = await hostModule(options.module, options);
  const stopped = once(stopOnSignal().signal, "abort");
  let withdraw: (() => void) | undefined;
  let closeInspector: (() => Promise<void>) | undefined;
  try {
    if (dir) withdraw = await offerLocally(runtime, dir);
    printer.print({ type: "ready", kinds, bus: where }, { text: `Serving ${kinds.join(", ")} ${where}` });
    if (options.inspect) closeInspector = await offerInspector({ bus, port: options.inspectPort }, printer);
    await stopped;
  } finally {
    // In this order, so that a halt can still reach a tool that holds up the close.
    await close();
    withdraw?.();
    await closeInspector?.();
  }
  return EXIT.ok;
}
