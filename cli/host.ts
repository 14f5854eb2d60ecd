// Runs a module's agents in this process.
import { once } from "node:events";
import type { Runtime } from "../actors/runtime.ts";
import { withDeadline } from "../base/clock.ts";
import type { Bus } from "../bus/bus.ts";
import type { Channel } from "../plugins/channels/index.ts";
import { createRuntime } from "../runtime.ts";
import { CommandError, notRunningError } from "./failure.ts";
import { rememberModule } from "./local/last-module.ts";
import { onDemand } from "./local/on-demand.ts";
import type { CommandRuntime } from "./local/protocol.ts";
import { offerLocally } from "./local/server.ts";
import { type Exported, loadModule } from "./module.ts";
import { busAt, describePlace, natsFlagIn, type PlaceFlags, placeOf } from "./place.ts";
import { logger, warn } from "./view/printer.ts";

/** Where a module's agents run. */
export interface Site {
  bus: Bus;
  /** The bus, in words. */
  where: string;
  /** Lets the other commands reach this runtime, unless NATS does that. Returns a function that ends it. */
  offer(runtime: CommandRuntime): Promise<() => void>;
}

const SLOW_CLOSE_MS = 500;

export async function siteOf(file: string, { bus }: Exported, flags: PlaceFlags): Promise<Site> {
  const place = placeOf(flags);
  if (bus && (flags.nats ?? natsFlagIn(flags)) !== undefined) {
    throw new CommandError("usage", `${file} exports its own bus, so it takes no NATS options.`);
  }
  return {
    bus: bus ?? (await busAt(place)),
    where: bus ? "on the module's own bus" : describePlace(place),
    async offer(runtime) {
      if (!bus && place.nats !== undefined) return () => {};
      const withdraw = await offerLocally(runtime, place.dir);
      rememberModule(place.dir, file);
      return withdraw;
    },
  };
}

export const startModule = (module: Exported, bus: Bus): Promise<Runtime> =>
  createRuntime({ logger, ...module, bus });

/** Closes a runtime, and says why if that takes a while. */
export function closeWithNotice(runtime: Runtime): Promise<void> {
  const onDeadline = (): void => warn("Waiting for running tools to end. Ctrl-C exits at once.");
  return withDeadline(runtime.close(), { ms: SLOW_CLOSE_MS, onDeadline });
}

/** For one command on a folder that has no server. It listens to no channel, and runs only the agents that it writes to. */
export async function hostBriefly(file: string, flags: PlaceFlags) {
  const place = placeOf(flags);
  const module = await loadModule(file);
  const bus = await busAt(place);
  if (module.bus && module.bus.place?.name !== bus.place?.name) {
    throw notRunningError(place.dir, `${file} exports a bus that is elsewhere. Serve it, or name that bus.`);
  }
  const channels = module.channels?.map(silenced);
  let hasStarted = false;
  const runtime = await startModule(
    { ...module, channels },
    onDemand(module.bus ?? bus, () => hasStarted),
  );
  hasStarted = true;
  return { runtime, close: () => closeWithNotice(runtime) };
}

/** The agents still need its name and its plugins. */
const silenced = (channel: Channel): Channel => ({
  ...channel,
  async run({ ready, signal }) {
    ready();
    if (!signal.aborted) await once(signal, "abort");
  },
});
