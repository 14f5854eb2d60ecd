import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { publicNames } from "../../scripts/api/public-names.ts";
import { reference } from "../../scripts/api/reference.ts";

const names = publicNames();

test("each public name has TSDoc", () => {
  expect(names).toContainEqual(expect.objectContaining({ name: "createRuntime", kind: "function" }));
  expect(names.filter(({ summary }) => !summary).map(({ name, file }) => `${name} in ${file}`)).toEqual([]);
});

test("docs/api.md is what `npm run api` writes", () => {
  expect(readFileSync("docs/api.md", "utf8")).toBe(reference(names));
});
