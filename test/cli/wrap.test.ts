import { PassThrough } from "node:stream";
import fc from "fast-check";
import widthOf from "fast-string-width";
import { expect, test } from "vitest";
import { render } from "../../cli/view/line.ts";
import { wrap } from "../../cli/view/wrap.ts";

test.each([
  ["one two three four", ["one two", "three four"]],
  ["  if (a) return b", ["  if (a)", "return b"]],
  ["a 0123456789abc", ["a 01234567", "89abc"]],
  ["a 日本語の文章です", ["a 日本語の", "文章です"]],
  ["안녕하세요 여러분", ["안녕하세요", "여러분"]],
  ["123456789👩‍👩‍👧e\u0301", ["123456789", "👩‍👩‍👧e\u0301"]],
  ["see https://example.com/a now", ["see", "https://example.com/a", "now"]],
  ["", [""]],
])("%j wraps to ten columns", (text, rows) => {
  expect(wrap(text, 10)).toEqual(rows);
});

test("no row is too wide, and only spaces are lost", () => {
  const text = fc.string({
    unit: fc.constantFrom("a", "b", " ", "語", "😀", "e\u0301", "🇩🇪"),
    size: "medium",
  });
  fc.assert(
    fc.property(text, fc.integer({ min: 2, max: 30 }), (line, columns) => {
      const rows = wrap(line, columns);
      expect(rows.filter((row) => widthOf(row) > columns)).toEqual([]);
      expect(rows.join("").replaceAll(" ", "")).toBe(line.replaceAll(" ", ""));
    }),
  );
});

test("a pipe gets whole lines, and a remark cannot start a line of its own", () => {
  const line = { label: "agent", text: "word ".repeat(30).trim(), note: "a\napproval" };
  expect(render(line, new PassThrough())).toEqual([`agent     ${line.text}  (a\\napproval)`]);
});
