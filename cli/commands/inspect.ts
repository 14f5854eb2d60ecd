import { once } from "node:events";
import { CommandError, EXIT, type ExitCode } from "../failure.ts";
import { offerInspector } from "../inspector.ts";
import { busAt, type PlaceFlags, placeOf } from "../place.ts";
import { stopOnSignal } from "../signals.ts";
import type { Printer } from "../view/printer.ts";

export async function inspect(
  { port, readOnly, ...flags }: PlaceFlags & { port?: number; readOnly?: boolean },
  printer: Printer,
): Promise<ExitCode> {
  const place = placeOf(flags);
  if (place.nats === undefined) {
    const remedy =
      "A bus on disk belongs to one process, so for that run: safepoint serve <module> --inspect";
    throw new CommandError("usage", `inspect needs --nats or NATS_URL. ${remedy}`);
  }
  const stopped = once(stopOnSignal().signal, "abort");
  const close = await offerInspector({ bus: await busAt(place), port, readOnly }, printer);
  await stopped;
  await close();
  return EXIT.ok;
}
