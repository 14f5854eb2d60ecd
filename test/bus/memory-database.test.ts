import fc from "fast-check";
import { expect, test } from "vitest";
import { memoryDatabase } from "../../bus/local/memory-database.ts";

const keyOf = (number) => `key ${number}`;
const key = fc.nat(1500).map(keyOf);
// Whole stretches of keys, so that runs split, and become empty.
const write = fc.record({
  from: fc.nat(1500),
  count: fc.nat(700),
  value: fc.option(fc.string(), { nil: undefined, freq: 2 }),
});
const read = fc.record({ gt: key, lt: key, limit: fc.integer({ min: 1, max: 2000 }), reverse: fc.boolean() });

test("it reads ranges as a sorted map does, after any writes", async () => {
  const property = fc.asyncProperty(
    fc.array(fc.oneof(write, read), { maxLength: 30, size: "max" }),
    async (moves) => {
      const [db, model] = [memoryDatabase(), new Map()];
      for (const move of [...moves, { gt: "", lt: "z", limit: 9999 }]) {
        if ("from" in move) {
          const { from, count, value } = move;
          const keys = Array.from({ length: count }, (_, index) => keyOf(from + index));
          await db.write(keys.map((key) => ({ key, value })));
          for (const key of keys) value === undefined ? model.delete(key) : model.set(key, value);
          expect(await db.get(keyOf(from))).toBe(model.get(keyOf(from)));
          continue;
        }
        const keys = [...model.keys()].filter((key) => key > move.gt && key < move.lt).sort();
        const wanted = (move.reverse ? keys.reverse() : keys).slice(0, move.limit);
        expect(String((await db.read(move)).records)).toBe(
          String(wanted.map((key) => [key, model.get(key)])),
        );
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
