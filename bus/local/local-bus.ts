import { resolve } from "node:path";
import { z } from "zod";
import type { Clock } from "../../base/clock.ts";
import { systemClock } from "../../base/clock.ts";
import { readOptions } from "../../base/validation.ts";
import type { Bus, BusOptions, Host } from "../bus.ts";
import type { Database } from "./database.ts";
import { Hub } from "./hub.ts";
import { memoryDatabase } from "./memory-database.ts";
import { sqliteDatabase } from "./sqlite/sqlite-database.ts";
import { Store } from "./store.ts";

/** The options of `embeddedBus`. */
export interface EmbeddedBusOptions extends BusOptions {
  /** The folder for its data. It is made if it is missing, readable by its owner alone. */
  dir: string;
}

const optionsSchema = z.strictObject({ retainOutputs: z.int().positive().optional() });

/**
 * A bus that keeps everything in memory, for tests and trials. Its data lasts as long as this object,
 * so a second runtime on it finds what the first left.
 */
export function memoryBus(options: BusOptions = {}): Bus {
  const { retainOutputs } = readOptions("memoryBus", optionsSchema, options);
  return busOn(async () => memoryDatabase(), { retainOutputs, staysOpen: true });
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
  const folder = resolve(dir, "store");
  const bus = busOn((host) => sqliteDatabase(folder, host), { retainOutputs });
  return { ...bus, place: { name: folder, exclusive: true } };
}

interface BusOnOptions extends BusOptions {
  /** Times the retries of failed writes. By default they keep real time, as a disk does. */
  clock?: Clock;
  /** The database is not closed when its last runtime is. */
  staysOpen?: boolean;
}

/** A bus on any database, which is opened for the first runtime and closed after the last. */
export function busOn(openDatabase: (host: Host) => Promise<Database>, options: BusOnOptions = {}): Bus {
  const { retainOutputs = Number.POSITIVE_INFINITY, clock = systemClock, staysOpen } = options;
  const hosts: Host[] = [];
  const everyHost: Host = {
    clock,
    report(error) {
      for (const host of hosts) host.report(error);
    },
    inform(message) {
      for (const host of hosts) host.inform?.(message);
    },
  };
  let opened: Promise<{ store: Store; hub: Hub }> | undefined;
  let closed: Promise<unknown> = Promise.resolve();

  const open = async (): Promise<{ store: Store; hub: Hub }> => {
    await closed;
    const db = await openDatabase(everyHost);
    try {
      const store = await Store.open(db, everyHost, retainOutputs);
      return { store, hub: await Hub.open(store) };
    } catch (error) {
      await db.close();
      throw error;
    }
  };
  const leave = async (host: Host, store?: Store): Promise<void> => {
    hosts.splice(hosts.indexOf(host), 1);
    if (hosts.length > 0 || (staysOpen && store)) return;
    opened = undefined;
    closed = Promise.resolve(store?.close());
    await closed;
  };
  return {
    async connect(host) {
      hosts.push(host);
      opened ??= open();
      const { store, hub } = await opened.catch(async (error) => {
        await leave(host);
        throw error;
      });
      return hub.connect(host, () => leave(host, store));
    },
  };
}
