import { createHash } from "node:crypto";
import { FORMAT, readRecord } from "../../base/format.ts";
import type { SharedValues } from "../bus.ts";
import { sharedSchema } from "../format.ts";
import { decodeJson, encodeJson, type Place, type Streams } from "./streams.ts";

/** A subject can hold only some characters, and only so many. */
const token = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

/** The newest message of each subject, in one stream for all kinds. `prepare` makes that, at the first use. */
export function sharedValues(streams: Streams, prepare: () => Promise<unknown>): SharedValues {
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

  async function read(place: Place) {
    const message = await streams.last(place);
    return message && readRecord(sharedSchema, decodeJson(message.data)).value;
  }

  return {
    get: async (group, key) => read(await placeOf(group, key)),
    async set(group, key, value) {
      const place = await placeOf(group, key);
      if (value !== undefined) return void (await streams.publish(place, encodeJson({ v: FORMAT, value })));
      const message = await streams.last(place);
      if (message) await streams.remove(place, message.seq, { overwrite: true });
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
