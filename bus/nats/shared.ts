import { createHash, randomUUID } from "node:crypto";
import { FORMAT, readRecord } from "../../base/format.ts";
import type { BusConnection, SharedValues } from "../bus.ts";
import { sharedSchema } from "../format.ts";
import type { StoredMsg } from "./encoding.ts";
import { decodeJson, encodeJson } from "./encoding.ts";
import type { Place, Streams } from "./streams.ts";

/** A subject can hold only some characters, and only so many. */
const token = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

/** The newest message of each subject, in one stream for all kinds. `prepare` makes that, at the first use. */
export function sharedValues(
  streams: Streams,
  prepare: () => Promise<unknown>,
): SharedValues & { update: BusConnection["updateShared"] } {
  let prepared: Promise<unknown> | undefined;

  async function placeOf(group: string, key?: string): Promise<Place> {
    prepared ??= prepare().catch((error: unknown) => {
      prepared = undefined;
      throw error;
    });
    await prepared;
    const agent = `${token(group)}.${key === undefined ? "*" : token(key)}` as const;
    return { store: "shared", agent, subject: streams.layout.own("shared", agent) };
  }

  const valueIn = (message: StoredMsg | undefined) =>
    message && readRecord(sharedSchema, decodeJson(message.data)).value;
  const read = async (place: Place) => valueIn(await streams.last(place));

  return {
    get: async (group, key) => read(await placeOf(group, key)),
    async set(group, key, value) {
      const place = await placeOf(group, key);
      if (value !== undefined) return void (await streams.publish(place, encodeJson({ v: FORMAT, value })));
      const message = await streams.last(place);
      if (message) await streams.remove(place, message.seq, { overwrite: true });
    },
    async update(group, key, change) {
      const place = await placeOf(group, key);
      for (;;) {
        const last = await streams.last(place);
        const value = change(valueIn(last));
        // A retry has the same id, so a write whose receipt was lost is not made twice.
        const fence = { after: last?.seq ?? 0, id: randomUUID() };
        const store = () => streams.publishAfter(place, encodeJson({ v: FORMAT, value }), fence);
        if (await streams.persist(`store a message on ${place.subject}`, store)) return value;
      }
    },
    async values(group) {
      const all = await placeOf(group);
      const values = await Promise.all(
        (await streams.subjects(all)).map((subject) => read({ ...all, subject })),
      );
      return values.filter((value) => value !== undefined);
    },
  };
}
