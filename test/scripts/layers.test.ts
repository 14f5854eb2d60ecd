import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { expect, test } from "vitest";
import { checkLayers } from "../../scripts/layers/check.ts";
import { tempDir } from "../support/harness.ts";

function check(files: Record<string, string>): string[] {
  const root = tempDir();
  for (const [file, text] of Object.entries(files)) {
    mkdirSync(join(root, dirname(file)), { recursive: true });
    writeFileSync(join(root, file), text);
  }
  return checkLayers(root);
}

function checkImport(file: string, target: string): string[] {
  const name = target.endsWith(".ts") ? `./${posix.relative(dirname(file), target)}` : target;
  return check({ [file]: `import "${name}";` });
}

const pairs = (table: Record<string, string[]>) =>
  Object.entries(table).flatMap(([file, targets]) => targets.map((target) => [file, target] as const));

test.each(
  pairs({
    "index.ts": ["runtime.ts", "actors/client/a.ts", "plugins/timers/a.ts"],
    "runtime.ts": ["integrations/telemetry/a.ts"],
    "cli/a.ts": ["index.ts", "inspector/a.ts", "simulator/a.ts"],
    "inspector/a.ts": ["runtime.ts", "machines/a.ts"],
    "simulator/a.ts": ["runtime.ts", "actors/a.ts"],
    "integrations/mcp/a.ts": ["actors/index.ts", "plugins/timers/index.ts", "models/shared/a.ts"],
    "integrations/email/a.ts": ["sandbox/a.ts", "bus/nats/a.ts", "base/a.ts", "integrations/mcp/a.ts"],
    "plugins/timers/a.ts": ["actors/index.ts", "plugins/timers/b.ts", "plugins/hooks/index.ts", "base/a.ts"],
    "models/a.ts": ["actors/index.ts", "base/a.ts"],
    "actors/a.ts": ["bus/a.ts", "machines/a.ts", "base/a.ts", "node:crypto"],
    "bus/nats/a.ts": ["nats", "bus/a.ts", "machines/a.ts"],
    "machines/a.ts": ["xstate", "zod", "base/a.ts"],
    "sandbox/a.ts": ["base/a.ts"],
  }),
)("%s may import %s", (file, target) => {
  expect(checkImport(file, target)).toEqual([]);
});

test.each(
  pairs({
    "cli/a.ts": ["test/support/a.ts", "safepoint", "nats"],
    "inspector/a.ts": ["cli/a.ts", "simulator/a.ts"],
    "simulator/a.ts": ["cli/a.ts", "inspector/a.ts"],
    "integrations/mcp/a.ts": ["index.ts", "runtime.ts", "actors/a.ts", "actors/client/index.ts", "bus/a.ts"],
    "integrations/email/a.ts": ["plugins/timers/a.ts", "plugins/timers/deep/index.ts", "machines/a.ts"],
    "plugins/timers/a.ts": ["actors/a.ts", "plugins/hooks/a.ts", "bus/a.ts", "integrations/a.ts", "index.ts"],
    "models/a.ts": ["actors/model.ts", "machines/a.ts", "plugins/timers/index.ts"],
    "actors/a.ts": ["plugins/timers/index.ts", "integrations/a.ts", "models/a.ts", "runtime.ts"],
    "bus/a.ts": ["actors/index.ts", "nats", "nats/lib/a.js", "@nats-io/jetstream"],
    "machines/a.ts": ["bus/a.ts", "node:fs", "fs", "croner", "zod-to-json-schema"],
    "sandbox/a.ts": ["actors/index.ts", "machines/a.ts"],
    "base/a.ts": ["machines/a.ts"],
  }),
)("%s may not import %s", (file, target) => {
  expect(checkImport(file, target)).toEqual([expect.stringContaining(`${file}:1 imports ${target}, but `)]);
});

const FORMS: [code: string, loads: boolean][] = [
  ['import { a } from "PATH";', true],
  ['import { type A } from "PATH";', true],
  ['export { type A } from "PATH";', true],
  ['export * from "PATH";', true],
  ['const load = () => import("PATH");', true],
  ["const load = () => import(`PATH`);", true],
  ['import type { A } from "PATH";', false],
  ['export type { A } from "PATH";', false],
  ['export type * from "PATH";', false],
  ['type A = import("PATH").A;', false],
];

test.each(FORMS)("%s counts as an import between layers", (code) => {
  expect(check({ "bus/a.ts": `// → a comment\n${code.replace("PATH", "../actors/a.ts")}` })).toEqual([
    "bus/a.ts:2 imports actors/a.ts, but bus/ may import only machines/, base/.",
  ]);
});

test.each(FORMS)("%s closes a run-time cycle: %s", (code, loads) => {
  const files = {
    "base/a.ts": 'import "./b.ts";',
    "base/b.ts": 'import "./c.ts";',
    "base/c.ts": code.replace("PATH", "./b.ts"),
  };
  expect(check(files)).toEqual(loads ? ["Run-time cycle: base/b.ts → base/c.ts → base/b.ts"] : []);
});

test("two paths to one file are no cycle, and a comment or a string is no import", () => {
  const files = {
    "base/a.ts": 'import "./b.ts"; import "./c.ts";',
    "base/b.ts": 'import "./c.ts";',
    "base/c.ts": `// import "./a.ts";\nconst text = 'import "../cli/a.ts"';`,
  };
  expect(check(files)).toEqual([]);
});

test("the root must export each name that the kernel's entry exports", () => {
  const kernel = {
    "actors/index.ts": 'export { a, type B } from "./a.ts"; export * from "./c.ts"; export interface D {}',
    "actors/c.ts": "export const c = 1;",
  };
  expect(check({ ...kernel, "index.ts": 'export { a } from "./actors/index.ts";' })).toEqual(
    ["B", "D", "c"].map((name) => `actors/index.ts exports ${name}, so index.ts must export it too.`),
  );
  expect(check({ ...kernel, "index.ts": 'export * from "./actors/index.ts";' })).toEqual([]);
});

test("a file that cannot be parsed fails the check", () => {
  expect(() => check({ "base/a.ts": "import {" })).toThrow("base/a.ts cannot be parsed");
});
