import { rolldown } from "rolldown";
import { expect, test } from "vitest";

/** As zod 4.0 exports itself, which has no `compile`. */
const EARLY_ZOD = {
  zod: 'export * as z from "zod/external";',
  "zod/external": "export const custom = () => {}, number = () => {}, preprocess = () => {};",
};

// webpack fails the build for it.
test("a bundler finds no missing import with an early zod 4", async () => {
  const warnings = [];
  const bundle = await rolldown({
    input: "base/validation.ts",
    onwarn: ({ message }) => warnings.push(message),
    plugins: [{ resolveId: (id) => (id in EARLY_ZOD ? id : null), load: (id) => EARLY_ZOD[id] }],
  });
  await bundle.generate();
  await bundle.close();
  expect(warnings).toEqual([]);
});
