import type { Runtime } from "../actors/runtime.ts";
import { withDeadline } from "../base/clock.ts";
import type { Bus } from "../bus/bus.ts";
import { createRuntime } from "../runtime.ts";
import { CommandError } from "./failure.ts";
import { loadModule } from "./module.ts";
import { busAt, describePlace, type PlaceFlags, placeOf } from "./place.ts";
import { logger, warn } from "./view/printer.ts";

export interface Host {
  runtime: Runtime;
  bus: Bus;
  kinds: string[];
  /** Its bus, in words. */
  where: string;
  /** The folder through which other commands can find it, unless NATS does that. */
  dir: string | undefined;
  /** Closes the runtime, and says why if that takes a while. */
  close(): Promise<void>;
}

const SLOW_CLOSE_MS = 500;

/** Runs a module's agents in this process. */
export async function hostModule(file: string, flags: PlaceFlags): Promise<Host> {
  const place = placeOf(flags);
  const { bus, ...options } = await loadModule(file);
  if (bus && (flags.nats ?? flags.namespace ?? flags.creds) !== undefined) {
    throw new CommandError("usage", `${file} exports its own bus, so it takes no NATS options.`);
  }
  const chosen = bus ?? (await busAt(place));
  const runtime = await createRuntime({ logger, ...options, bus: chosen });
  return {
    runtime,
    bus: chosen,
    kinds: options.agents.map(({ name }) => name),
    where: bus ? "on the module's own bus" : describePlace(place),
    dir: bus || place.nats === undefined ? place.dir : undefined,
    close() {
      const onDeadline = (): void => warn("Waiting for running tools to end. Ctrl-C exits at once.");
      return withDeadline(runtime.close(), { ms: SLOW_CLOSE_MS, onDeadline });
    },
  };
}
