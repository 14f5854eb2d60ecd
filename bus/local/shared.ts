import PQueue from "p-queue";
import { FORMAT, readRecord } from "../../base/format.ts";
import type { Json } from "../../base/json.ts";
import type { BusConnection, SharedValues } from "../bus.ts";
import { sharedSchema } from "../format.ts";
import type { Database } from "./database.ts";
import { readPages } from "./paging.ts";
import type { Writer } from "./writer.ts";

const prefixOf = (group: string): string => `shared ${encodeURIComponent(group)} `;
const valueIn = (record: string): Json => readRecord(sharedSchema, JSON.parse(record)).value;

/** One record for each value. Removing one may use the reserve, since that frees room. */
export function sharedValues(
  db: Database,
  writer: Writer,
): SharedValues & { update: BusConnection["updateShared"] } {
  const updates = new PQueue({ concurrency: 1 });

  async function get(group: string, name: string): Promise<Json | undefined> {
    const record = await db.get(prefixOf(group) + name);
    return record === undefined ? undefined : valueIn(record);
  }

  function set(group: string, name: string, value: Json | undefined): Promise<void> {
    const key = prefixOf(group) + name;
    const removes = value === undefined;
    const change = [removes ? { key } : { key, value: JSON.stringify({ v: FORMAT, value }) }];
    return writer.write({
      owner: key,
      operations: () => change,
      sync: true,
      waits: true,
      useReserve: () => removes,
    });
  }

  return {
    get,
    set,
    update: (group, name, change) =>
      updates.add(async () => {
        const value = change(await get(group, name));
        await set(group, name, value);
        return value;
      }),
    async values(group) {
      const start = prefixOf(group).slice(0, -1);
      const values: Json[] = [];
      for await (const records of readPages(db, { gt: start, lt: `${start}!` }))
        for (const [, record] of records) values.push(valueIn(record));
      return values;
    },
  };
}
