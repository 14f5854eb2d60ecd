import { importCommonJs } from "../../base/bundling.ts";
import type { Database, Page } from "./database.ts";

export async function memoryDatabase(): Promise<Database> {
  const { MemoryLevel } = await importCommonJs(import("memory-level"));
  const db = new MemoryLevel({ storeEncoding: "utf8" });
  await db.open();
  return {
    get: (key) => db.get(key),
    async read({ gt, lt, limit, reverse = false, keysOnly }) {
      const range = { gt, lt, limit, reverse };
      const records: Page["records"] = keysOnly
        ? (await db.keys(range).all()).map((key) => [key, ""])
        : await db.iterator(range).all();
      return { records, more: records.length === limit };
    },
    write(operations) {
      // A chained batch, because one given as an array copies each operation at several times the cost.
      const batch = db.batch();
      for (const { key, value } of operations) value === undefined ? batch.del(key) : batch.put(key, value);
      return batch.write();
    },
    recover: async () => true,
    purge: async () => {},
    close: () => db.close(),
  };
}
