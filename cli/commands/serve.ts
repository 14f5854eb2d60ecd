import { once } from "node:events";
import { EXIT, type ExitCode, failureOf } from "../failure.ts";
import { siteOf } from "../host.ts";
import { type InspectFlags, offerInspector } from "../inspector.ts";
import { type Exported, loadModule } from "../module.ts";
import { type PlaceFlags, placeOf } from "../place.ts";
import { withFailureLog } from "../serve/failure-log.ts";
import { Serving } from "../serve/serving.ts";
import { Sources } from "../serve/sources.ts";
import { stopOnSignal } from "../signals.ts";
import { type Printer, warn } from "../view/printer.ts";

type ServeOptions = PlaceFlags & InspectFlags & { module: string; watch?: boolean };

const kindsOf = ({ agents }: Exported): string[] => agents.map(({ name }) => name);

export async function serve(options: ServeOptions, printer: Printer): Promise<ExitCode> {
  placeOf(options);
  const sources = options.watch ? new Sources(options.module) : undefined;
  const load = async (): Promise<Exported> =>
    withFailureLog(await (sources?.load() ?? loadModule(options.module)), printer);
  try {
    const { module, site, serving } = await untilMended(sources, printer, async () => {
      const module = await load();
      const site = await siteOf(options.module, module, options);
      return { module, site, serving: await Serving.start(module, { site, reloads: Boolean(sources) }) };
    });
    const { signal } = stopOnSignal();
    let withdraw: (() => void) | undefined;
    let closeInspector: (() => Promise<void>) | undefined;
    try {
      withdraw = await site.offer(serving.front);
      const { bus, where } = site;
      const kinds = kindsOf(module);
      printer.print({ type: "ready", kinds, bus: where }, { text: `Serving ${kinds.join(", ")} ${where}` });
      if (options.inspect) closeInspector = await offerInspector({ bus, port: options.inspectPort }, printer);
      while (await sources?.saved(signal)) await reload(serving, load, printer);
      if (!signal.aborted) await once(signal, "abort");
    } finally {
      // In this order, so that a halt can still reach a tool that holds up the close.
      await serving.close();
      withdraw?.();
      await closeInspector?.();
    }
    return EXIT.ok;
  } finally {
    sources?.close();
  }
}

/** With `--watch`, a fault in the module only waits for the next save. */
async function untilMended<Started>(
  sources: Sources | undefined,
  printer: Printer,
  start: () => Promise<Started>,
): Promise<Started> {
  for (;;) {
    try {
      return await start();
    } catch (error) {
      if (!sources || !["bad_module", "invalid_config"].includes(failureOf(error).code)) throw error;
      reportBroken(error, printer);
      await sources.saved(new AbortController().signal);
    }
  }
}

async function reload(serving: Serving, load: () => Promise<Exported>, printer: Printer): Promise<void> {
  try {
    const module = await load();
    await serving.replace(module);
    const kinds = kindsOf(module);
    printer.print({ type: "reloaded", kinds }, { text: `Reloaded ${kinds.join(", ")}` });
  } catch (error) {
    reportBroken(error, printer);
  }
}

function reportBroken(error: unknown, printer: Printer): void {
  const failure = failureOf(error);
  printer.print({ type: "broken", ...failure });
  if (!printer.json) warn(`${failure.message}\nThe next save loads it again.`);
}
