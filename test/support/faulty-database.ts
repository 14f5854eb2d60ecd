import { memoryDatabase } from "../../bus/local/memory-database.ts";

/**
 * A disk in memory, for `busOn(disk.open)`. Before each write it awaits `disk.fault(operations, options)`, which gives:
 * - nothing: the write lands.
 * - "refused": it rejects, and leaves nothing.
 * - "unconfirmed": it lands, and rejects all the same, as after a failed sync.
 * - "torn": it rejects, and leaves half a record in the log. Unless `recover` comes first, later writes seem to land,
 *   and are gone at the next `open`.
 * While `disk.full` is set, a write that may not use the reserve is torn.
 */
export function faultyDisk() {
  const log = [];
  const disk = {
    full: false,
    fault: () => undefined,
    /** Drops the writes since the last sync, and returns their number. */
    losePower: () => log.splice(log.findLastIndex(({ sync }) => sync) + 1).length,
    async open() {
      const db = memoryDatabase();
      for (const { operations } of log) await db.write(operations);
      let torn = false;
      return {
        ...db,
        async write(operations, options) {
          const fault = disk.full && !options.useReserve ? "torn" : await disk.fault(operations, options);
          torn ||= fault === "torn";
          if (!fault || fault === "unconfirmed") {
            await db.write(operations);
            if (!torn) log.push({ operations, sync: options.sync });
          }
          if (fault) throw new Error("no space left on device");
        },
        async recover() {
          torn = false;
          return !disk.full;
        },
      };
    },
  };
  return disk;
}
