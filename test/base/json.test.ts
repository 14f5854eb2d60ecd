import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { jsonValue } from "../../base/json.ts";
import { compiled } from "../../base/validation.ts";

test("jsonValue takes what z.json() takes, compiled or not", () => {
  const [ours, theirs] = [z.object({ value: jsonValue }), z.object({ value: z.json() })];
  const fast = compiled(ours);
  const odd = {
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSparseArray: true,
    withNullPrototype: true,
  };
  const holders = fc.record({ value: fc.oneof(fc.jsonValue(), fc.anything(odd)) }, { requiredKeys: [] });
  const property = fc.property(holders, (holder) => {
    const { success } = theirs.safeParse(holder);
    expect([ours.safeParse(holder).success, fast.safeParse(holder).success]).toEqual([success, success]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("jsonValue takes a plain object with any key or from another realm, and no instance of a class", () => {
  const values = [
    { constructor: "Ferrari" },
    { constructor: null },
    runInNewContext("({ a: [{}] })"),
    new URL("a:b"),
  ];
  expect(values.map((value) => jsonValue.safeParse(value).success)).toEqual([true, true, true, false]);
});
