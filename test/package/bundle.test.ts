import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { VERSION } from "../../base/version.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { sharedBuild } from "../support/shared-build.ts";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const dir = mkdtempSync(join(tmpdir(), "safepoint-bundle-"));
/** The first has the package with no optional peer, and the second has nothing but the bundles. */
const [project, alone] = [join(dir, "project"), join(dir, "alone")];
const REMEDY = /external: \["safepoint"\].*serverExternalPackages: \["safepoint"\]/;
const HELLO = "Hello. require: undefined\n";
let nats;

beforeAll(async () => {
  const built = await sharedBuild();
  for (const name of ["package.json", "dist"])
    cpSync(join(built, name), join(project, "node_modules/safepoint", name), { recursive: true });
  const names = readdirSync("node_modules").flatMap((name) =>
    name.startsWith("@") ? readdirSync(join("node_modules", name)).map((each) => `${name}/${each}`) : name,
  );
  for (const name of names.filter((each) => !manifest.peerDependenciesMeta[each])) {
    mkdirSync(join(project, "node_modules", name, ".."), { recursive: true });
    symlinkSync(resolve("node_modules", name), join(project, "node_modules", name));
  }
  cpSync("test/package/fixtures/bundled.mjs", join(project, "program.mjs"));
  if (hasNats) nats = await startNats();
});

afterAll(async () => {
  await nats?.stop();
  rmSync(dir, { recursive: true, force: true });
});

test("the version in the source is the package's", () => {
  expect(VERSION).toBe(manifest.version);
});

describe.each([
  ["esm", "bundle.mjs"],
  ["cjs", "bundle.cjs"],
])("an esbuild bundle in the format %s", (format, file) => {
  const run = (cwd, part, env) =>
    promisify(execFile)(process.execPath, [file, part], { cwd, env: { NATS_URL: nats?.url, ...env } });

  test("builds with no optional peer and no warning", async () => {
    const [entry, outfile] = [join(project, "program.mjs"), join(project, file)];
    const { warnings } = await build({
      entryPoints: [entry],
      outfile,
      format,
      bundle: true,
      platform: "node",
    });
    cpSync(outfile, join(alone, file));
    expect(warnings).toEqual([]);
  });

  test("runs on memoryBus by itself", async () => {
    expect(await run(alone, "memory")).toEqual({ stdout: HELLO, stderr: "" });
  });

  test.skipIf(!hasNats)(`runs ${NATS}, and by itself says how to get its second connection`, async () => {
    expect(await run(project, "nats")).toEqual({ stdout: HELLO, stderr: "" });
    expect(await run(alone, "nats")).toEqual({ stdout: HELLO, stderr: expect.stringMatching(REMEDY) });
  });

  test.each([
    ["embedded", HELLO],
    ["inspector", "200\n"],
  ])("takes the files for %s from the installed package, or names the remedy", async (part, stdout) => {
    expect(await run(project, part)).toEqual({ stdout, stderr: "" });
    expect((await run(alone, part)).stdout).toMatch(new RegExp(`^SafepointError: .*${REMEDY.source}`));
  });

  test("says which optional peer to install", async () => {
    const env = { OPENAI_API_KEY: "key", OPENAI_BASE_URL: "http://127.0.0.1:1/v1", OPENAI_MODEL: "any" };
    expect((await run(alone, "model", env)).stdout).toMatch(/^SafepointError: .*npm install openai\n/);
  });
});
