import fc from "fast-check";
import { expect, it } from "vitest";
import { cut, split } from "../../../integrations/transports/text.ts";

const FAMILY = "👨‍👩‍👧";
const size = (text: string) => Buffer.byteLength(text);

it("splits into parts that fit, lose no character and break none", () => {
  const characters = fc.array(fc.constantFrom("a", " ", "\n", "停", "e\u0301", "🇩🇪", FAMILY), {
    size: "medium",
  });
  const seen = (text: string) => [...new Intl.Segmenter().segment(text)].map(({ segment }) => segment);
  fc.assert(
    fc.property(characters, fc.integer({ min: 20, max: 60 }), (typed, max) => {
      const parts = split(typed.join(""), { max, size });
      expect(parts.filter((part) => size(part) > max)).toEqual([]);
      expect(parts.flatMap(seen).filter((one) => one.trim())).toEqual(typed.filter((one) => one.trim()));
    }),
    { seed: 1 },
  );
});

it("splits between words where it can", () => {
  expect(split("one two three four five", { max: 20 })).toEqual(["one two three four", "five"]);
});

it("splits a single character that is over the limit", () => {
  expect(split(`e${"\u0301".repeat(24)}`, { max: 10 }).map((part) => part.length)).toEqual([10, 10, 5]);
});

it("cuts only what is over the limit, between characters, and says so", () => {
  expect(cut(FAMILY.repeat(3), { max: 24 })).toBe(FAMILY.repeat(3));
  expect(cut(FAMILY.repeat(3), { max: 23 })).toBe(`${FAMILY}... (cut)`);
});
