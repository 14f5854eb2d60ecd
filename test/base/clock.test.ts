import fc from "fast-check";
import { expect, test } from "vitest";
import { isoTime } from "../../base/clock.ts";

test("isoTime is toISOString, within a second and across them", () => {
  const near = fc.double({ min: -3000, max: 3000, noNaN: true });
  fc.assert(
    fc.property(fc.constantFrom(0, Date.UTC(2030, 0, 1)), near, (base, ms) => {
      expect(isoTime(base + ms)).toBe(new Date(base + ms).toISOString());
    }),
    { seed: 1, numRuns: 500 },
  );
});
