import { mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import { z } from "zod";
import { messageOf, SafepointError } from "../../machines/error.ts";
import { readOptions } from "../../machines/validation.ts";
import { type Bus, type BusOptions, RETAINED_OUTPUTS } from "../bus.ts";
import { Hub } from "./hub.ts";
import { type Database, LevelStore } from "./store.ts";

/** The options of `embeddedBus`. */
export interface EmbeddedBusOptions extends BusOptions {
  /** The folder for its data. It is made if it is missing, readable by its owner alone. */
  dir: string;
}

const optionsSchema = z.strictObject({ retainOutputs: z.int().positive().default(RETAINED_OUTPUTS) });

/**
 * A bus that keeps everything in memory, for tests and trials. Its data lasts as long as this object,
 * so a second runtime on it finds what the first left.
 */
export function memoryBus(options: BusOptions = {}): Bus {
  const { retainOutputs } = readOptions("memoryBus", optionsSchema, options);
  const open = async (): Promise<Hub> => {
    const { MemoryLevel } = await import("memory-level");
    return Hub.open(await LevelStore.open(new MemoryLevel({ storeEncoding: "utf8" }), retainOutputs));
  };
  let hub: Promise<Hub> | undefined;
  return {
    async connect(host) {
      hub ??= open();
      return (await hub).connect(host, async () => {});
    },
  };
}

/**
 * A bus on disk, for one process. Each event and journal entry is synced before it counts as stored.
 *
 * @example
 * const runtime = await createRuntime({ agents, bus: embeddedBus({ dir: ".safepoint" }) });
 */
export function embeddedBus(options: EmbeddedBusOptions): Bus {
  const schema = optionsSchema.extend({ dir: z.string().min(1) });
  const { dir, retainOutputs } = readOptions("embeddedBus", schema, options);
  let users = 0;
  let opened: Promise<{ db: Database; hub: Hub }> | undefined;
  let closed: Promise<unknown> = Promise.resolve();

  const open = async (): Promise<{ db: Database; hub: Hub }> => {
    await closed;
    const db = await openFolder(resolve(dir));
    try {
      return { db, hub: await Hub.open(await LevelStore.open(db, retainOutputs)) };
    } catch (error) {
      await db.close();
      throw error;
    }
  };
  const leave = async (db?: Database): Promise<void> => {
    if (--users > 0) return;
    opened = undefined;
    closed = Promise.resolve(db?.close());
    await closed;
  };
  return {
    async connect(host) {
      users++;
      opened ??= open();
      const { db, hub } = await opened.catch(async (error) => {
        await leave();
        throw error;
      });
      return hub.connect(host, () => leave(db));
    },
  };
}

async function openFolder(dir: string): Promise<Database> {
  const { ClassicLevel } = await import("classic-level");
  // LevelDB removes files whose names it takes for its own, so it gets a folder to itself.
  const location = resolve(dir, "store");
  try {
    await mkdir(location, { recursive: true, mode: 0o700 });
    const db = new ClassicLevel(location);
    await db.open();
    return db;
  } catch (error) {
    const cause = error instanceof Error && error.cause ? error.cause : error;
    if ((cause as { code?: string }).code === "LEVEL_LOCKED") {
      const remedy =
        "Stop that one, choose another folder, or use natsBus to share agents between processes.";
      throw new SafepointError("bus_locked", `${dir} is in use by another runtime. ${remedy}`, { cause });
    }
    throw new SafepointError("bus_failed", `Cannot keep data in ${dir}: ${messageOf(cause)}`, { cause });
  }
}
