import fc from "fast-check";
import { expect, test } from "vitest";
import { Mask } from "../../base/masking/mask.ts";

async function through(mask, pieces) {
  const all = [];
  for await (const piece of mask.stream(pieces)) all.push(piece);
  return all;
}

test("a value is masked as it is, in JSON and in a URL", () => {
  const mask = new Mask({ KEY: 'a"b/(c)$&\n', LONGER: 'a"b/(c)$&more' });
  expect(mask.text('a"b/(c)$& a\\"b/(c)$& a%22b%2F(c)%24%26 a"b/(c)$&more')).toBe(
    "[credential KEY] [credential KEY] [credential KEY] [credential LONGER]",
  );
});

test.each(["a%20b/%2B%21", "a%20b%2F%2B%21", "a+b%2F%2B%21"])(
  "%s, as Python would spell it, is masked",
  (url) => {
    expect(new Mask({ KEY: "a b/+!" }).text(url)).toBe("[credential KEY]");
  },
);

test("a stream is masked as its whole would be, however it is cut", async () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength: 7 });
  await fc.assert(
    fc.asyncProperty(text(2), text(2), fc.array(text(0)), async (ONE, TWO, pieces) => {
      const mask = new Mask({ ONE, TWO });
      expect((await through(mask, pieces)).join("")).toBe(mask.text(pieces.join("")));
    }),
    { seed: 5, numRuns: 2000 },
  );
});

test("only what may be the start of a value is held back", async () => {
  expect(await through(new Mask({ KEY: "hunter2" }), ["line\n", "a hun", "t\n"])).toEqual([
    "line\n",
    "a ",
    "hunt\n",
  ]);
});

test.each([
  ["too long for a regular expression", "密".repeat(20_000)],
  ["with half of a surrogate pair", "pass\ud83dword"],
])("a value %s is masked", (_, KEY) => {
  const text = [KEY, KEY.toWellFormed(), encodeURIComponent(KEY.toWellFormed())].join(" ");
  expect(new Mask({ KEY }).text(text)).toBe("[credential KEY] [credential KEY] [credential KEY]");
});

test("where values overlap, the one that starts first is masked, and of those the longest", () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength });
  fc.assert(
    fc.property(fc.uniqueArray(text(1, 4), { minLength: 1 }), text(0, 30), (values, given) => {
      const mask = new Mask(Object.fromEntries(values.map((value) => [value, value])));
      const pattern = new RegExp(values.toSorted((a, b) => b.length - a.length).join("|"), "g");
      expect(mask.text(given)).toBe(given.replace(pattern, "[credential $&]"));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("another mask's values are found too, across the pieces of a stream", async () => {
  const also = new Mask({ "secret:a": "code-918273" }, { label: (name) => name });
  const mask = new Mask({ KEY: "3abcdef" }, { also });
  let masked = "";
  for await (const piece of mask.stream(["x code-91", "8273", " 3abcdef"])) masked += piece;
  expect(masked).toBe("x secret:a [credential KEY]");
  expect(new Mask({}, { also }).json(["code-918273"])).toEqual(["secret:a"]);
});
