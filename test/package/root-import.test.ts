import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { sharedBuild } from "../support/shared-build.ts";

const OPTIONAL_FOLDERS =
  /^(cli|inspector|simulator|sandbox|integrations\/(ag-ui|ai-sdk|call|chat|email|mcp|sandbox))\//;

/** What importing a built file loads. Hooks see only `import`, so what is required is read from the cache. */
async function loadedBy(file) {
  const dist = join(await sharedBuild(), "dist");
  const code = `
    import { createRequire, register } from "node:module";
    register("${new URL("fixtures/record-imports.mjs", import.meta.url)}");
    await import("${pathToFileURL(join(dist, file))}");
    console.log(Object.keys(createRequire(import.meta.url).cache).join("\\n"));`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", code]);
  const all = (pattern) => [...new Set([...stdout.matchAll(pattern)].map(([, name]) => name))].sort();
  return {
    packages: all(/.*node_modules\/((?:@[^/]+\/)?[^/]+)/g),
    optional: all(/\/package\/dist\/(.*)/g)
      .flatMap((path) => readFileSync(join(dist, path), "utf8").match(/(?<=^\/\/ )\S+\.ts$/gm) ?? [])
      .filter((path) => OPTIONAL_FOLDERS.test(path)),
  };
}

test("the root import loads these packages and no others, and no optional part", async () => {
  expect(await loadedBy("index.js")).toEqual({
    packages: [
      "@opentelemetry/api",
      "croner",
      "eventemitter3",
      "eventsource-parser",
      "p-queue",
      "p-timeout",
      "xstate",
      "zod",
    ],
    optional: [],
  });
});

test("the record shows an optional part that is loaded, and a package that it requires", async () => {
  const { packages, optional } = await loadedBy("integrations/mcp/index.js");
  expect(packages).toEqual(expect.arrayContaining(["@modelcontextprotocol/client", "which"]));
  expect(optional).toContain("integrations/mcp/sdk.ts");
});
