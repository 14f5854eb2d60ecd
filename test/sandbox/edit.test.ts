import { describe, expect, test } from "vitest";
import { Mask } from "../../base/masking/mask.ts";
import { unmask } from "../../base/masking/unmask.ts";
import { applyEdit } from "../../sandbox/edit.ts";

const [ONE, TWO, LABEL] = ["first-secret-0a1b2c3d4e", "other-secret-5f6a7b8c9d", "[credential KEY]"];
const mask = new Mask({ ONE, TWO }, { label: () => LABEL });
const options = { mask, maxChars: 1000, otherwise: (label) => label };
const edit = (file, oldText, newText, replaceAll = false) =>
  applyEdit(file, { ...options, oldText, newText, replaceAll }).text;

describe("an edit", () => {
  test.each([
    ["CRLF", "a\r\nb\r\nc", "a\nb\n", "x\ny\nz\n", "x\r\ny\r\nz\r\nc"],
    ["a match that starts with a line end", "a\r\nb", "\nb", "\nc", "a\r\nc"],
    ["new lines within the last line", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
    ["mixed line ends", "a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nnew\nb\nc\n", "a\r\nnew\nb\nc\r\nd\n"],
    ["a copied CRLF", "a\r\nb\r\n", "a\r\nb\r", "x\r\ny\r", "x\r\ny\r\n"],
    ["a byte order mark", "\ufeffé😀", "é", "", "\ufeff😀"],
    ["a secret beside it", `${ONE} KEY\r\n${TWO}`, "KEY", "x", `${ONE} x\r\n${TWO}`],
    ["a secret within it", `a=${ONE}\nb=${TWO}`, `b=${LABEL}`, `c="${LABEL}"`, `a=${ONE}\nc="${TWO}"`],
    ["the file's only secret", `a=${ONE}\nb=`, "b=", `b=${LABEL}`, `a=${ONE}\nb=${ONE}`],
    ["a label for a secret that is not there", "b=", "b=", `b=${LABEL}`, `b=${LABEL}`],
  ])("keeps %s", (_, file, oldText, newText, expected) => {
    expect(edit(file, oldText, newText)).toBe(expected);
  });

  test("replaces all matches if asked, each with its own secret, up to a limit", () => {
    expect(edit(`a=${ONE} a=${TWO}`, `a=${LABEL}`, `b=${LABEL}`, true)).toBe(`b=${ONE} b=${TWO}`);
    expect(() => edit("aaa", "a", "b".repeat(500), true)).toThrow("limit of 1000 bytes");
  });

  test.each([
    ["a\nb\na", "a", "more than once, first in lines 1 and 3"],
    ["aaa", "aa", "more than once"],
    ["\tif a", "  if a", "other spaces"],
    [`a=${ONE}`, "a=[cred", "within a secret's label"],
    [`a=${ONE}`, "a=first", "not found. Read the file again"],
    [`a=${ONE}`, ONE, "not found. Read the file again"],
  ])("of %j at %j is refused", (file, oldText, reason) => {
    expect(() => edit(file, oldText, "x")).toThrow(reason);
  });
});

describe("a label that stands for several texts", () => {
  const rewrite = (original, changed) => unmask(mask.text(changed), { ...options, original });
  const [prod, test_] = [`[prod]\nuser=a\npw=${ONE}\n`, `[test]\nuser=a\npw=${TWO}\n`];

  test.each([
    ["sections that are swapped", prod + test_, test_ + prod],
    ["a section that is removed", prod + test_, test_],
    ["changed neighbours", prod + test_, (prod + test_).replaceAll("=a", "=b")],
    ["a key's lines", `${ONE}\n${TWO}\n`.repeat(50), `# New\n${`${ONE}\n${TWO}\n`.repeat(50)}`],
    ["a label that the file had as text", `log ${LABEL}\nkey ${ONE}`, `key ${ONE}\nlog ${LABEL}`],
  ])("is restored in %s", (_, original, changed) => {
    expect(rewrite(original, changed)).toBe(changed);
  });

  test.each([
    ["a new line", prod + test_, `${prod + test_}again=${ONE}`],
    ["one of two lines that look alike", `key:\n${ONE}\n${TWO}\n`, `key:\n${TWO}\n`],
  ])("is refused in %s", (_, original, changed) => {
    expect(() => rewrite(original, changed)).toThrow("several different texts");
  });
});
