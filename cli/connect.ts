import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Address, keyOf } from "../base/address.ts";
import { mustExist, warnIfNew } from "./existence.ts";
import { failureOf, notRunningError } from "./failure.ts";
import { localRuntime } from "./local/client.ts";
import { lastModuleIn } from "./local/last-module.ts";
import type { CommandHandle, CommandRuntime } from "./local/protocol.ts";
import { busAt, type Place, type PlaceFlags, placeOf } from "./place.ts";
import { logger, warn } from "./view/printer.ts";

export type Target = Address & PlaceFlags;

/**
 * What a command needs of a bus on disk. If no server has it open, the command opens the `store` itself, or runs the
 * `module` too. With `newStore`, the folder need not have one yet.
 */
export type Requirement = "server" | "store" | "newStore" | "module";

export interface Connection {
  runtime: CommandRuntime;
  /** It is a bus on disk that no server has open. */
  unserved: boolean;
}

type Flags = PlaceFlags & { module?: string | undefined };

/** Lends `use` a runtime on the bus that the flags name. */
export async function withRuntime<Result>(
  flags: Flags,
  needs: Requirement,
  use: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  const place = placeOf(flags);
  const isDisk = place.nats === undefined;
  if (isDisk && (needs === "server" || (await isServed(place.dir)))) {
    return use({ runtime: localRuntime(place.dir), unserved: false });
  }
  // Opening a folder that has no store would make one.
  if (isDisk && needs !== "newStore" && !existsSync(join(place.dir, "store")))
    throw notRunningError(place.dir);
  const { runtime, close } = await (isDisk && needs === "module"
    ? runModule(flags, place)
    : openClient(place));
  try {
    return await use({ runtime, unserved: isDisk });
  } finally {
    await close();
  }
}

/** For a command that must not make an agent of a mistyped name. */
export function withAgent<Result>(
  target: Target & Flags,
  needs: Requirement,
  use: (agent: CommandHandle, connection: Connection) => Promise<Result>,
): Promise<Result> {
  keyOf(target);
  return withRuntime(target, needs, async (connection) => {
    await mustExist(connection.runtime, target);
    return use(connection.runtime.agent(target.kind, target.name), connection);
  });
}

/** For a command that may address a new agent. */
export function withAnyAgent<Result>(
  target: Target,
  use: (agent: CommandHandle) => Promise<Result>,
  needs: Requirement = "server",
): Promise<Result> {
  keyOf(target);
  return withRuntime(target, needs, async ({ runtime }) => {
    // A bus on disk refuses an event that has no worker.
    const mayWait = needs === "server" && placeOf(target).nats !== undefined;
    const [noWorker] = await Promise.all([
      mayWait && whyUnserved(runtime, target.kind),
      warnIfNew(runtime, target),
    ]);
    if (noWorker) warn(`${noWorker} Until then, events wait.`);
    return use(runtime.agent(target.kind, target.name));
  });
}

/** Says so if no worker serves the kind. A bus that cannot tell gives nothing. */
export async function whyUnserved(runtime: CommandRuntime, kind: string): Promise<string | undefined> {
  const { reasons } = await runtime.health({ kinds: [kind] });
  return reasons.find(({ code }) => code === "no_worker")?.message;
}

/** A `server.json` may be left from a process that was killed, and whose id another now has. */
async function isServed(dir: string): Promise<boolean> {
  try {
    await localRuntime(dir).health();
    return true;
  } catch (error) {
    if (failureOf(error).code === "not_running") return false;
    throw error;
  }
}

async function openClient(place: Place) {
  const { createRuntime } = await import("../runtime.ts");
  const runtime = await createRuntime({ bus: await busAt(place), logger });
  return { runtime, close: runtime.close };
}

async function runModule(flags: Flags, { dir }: Place) {
  const file = flags.module ?? lastModuleIn(dir);
  if (file === undefined) {
    throw notRunningError(dir, "This command needs the agent's code: start one, or add --module <file>.");
  }
  return (await import("./host.ts")).hostBriefly(file, flags);
}
