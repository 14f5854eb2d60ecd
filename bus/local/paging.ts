import type { Database, Page, Range } from "./database.ts";

/** The largest read or removal, so that other agents get their turn at the database. */
export const PAGE = { limit: 256, bytes: 512 << 10 };

export type Bounds = Omit<Range, "limit">;

/** Reads a range of any length, a page at a time. Writes may land between two pages. */
export async function* readPages(db: Database, bounds: Bounds): AsyncGenerator<Page["records"]> {
  const rest = { ...bounds, ...PAGE };
  for (;;) {
    const { records, more } = await db.read(rest);
    yield records;
    const last = records.at(-1);
    if (!more || !last) return;
    rest[bounds.reverse ? "lt" : "gt"] = last[0];
    // A store in memory never leaves the microtask queue, so a long range would hold up every agent.
    await new Promise(setImmediate);
  }
}

export async function readKeys(db: Database, bounds: Bounds): Promise<string[]> {
  const keys: string[] = [];
  for await (const records of readPages(db, { ...bounds, keysOnly: true }))
    for (const [key] of records) keys.push(key);
  return keys;
}
