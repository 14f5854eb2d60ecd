// Installs the package into an empty project, from its tarball or, with INSTALL_FROM=git, from a git URL.
import { execFile } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { publint } from "publint";
import { formatMessage } from "publint/utils";
import { afterAll, beforeAll, expect, test } from "vitest";
import { providerServers, ROUTES } from "../support/providers.ts";
import { needs } from "../support/sandbox.ts";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const entryPoints = Object.keys(manifest.exports)
  .filter((path) => path !== "./package.json")
  .map((path) => `safepoint${path.slice(1)}`);
const [, example] = /^```ts\n(.*?)^```/ms.exec(readFileSync("README.md", "utf8"));

const dir = mkdtempSync(join(tmpdir(), "safepoint-install-"));
const [clone, project] = [join(dir, "clone"), join(dir, "project")];
const installed = join(project, "node_modules/safepoint");
let sources;

const run = (program, args, options) => promisify(execFile)(program, args, { cwd: project, ...options });
const install = (...names) =>
  run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", ...names]);
/** Gets none of our environment but PATH, and resolves even if the program fails. */
const tryAsUser = (program, args, env) =>
  run(program, args, { env: { PATH: process.env.PATH, ...env } }).catch((failure) => failure);
const safepoint = (...args) => tryAsUser(join(project, "node_modules/.bin/safepoint"), args);
const evaluate = (code) => tryAsUser(process.execPath, ["--input-type=module", "--eval", code]);

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

async function tarball() {
  symlinkSync(resolve("node_modules"), join(clone, "node_modules"));
  write(join(clone, "dist/stale.js"), "");
  await run("npm", ["pack"], { cwd: clone });
  return join(clone, `safepoint-${manifest.version}.tgz`);
}

async function gitUrl() {
  const author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...author, "commit", "-m", "Test"]])
    await run("git", args, { cwd: clone });
  return `git+${pathToFileURL(clone)}`;
}

/** The compiler and Node's types are ours, so that the project holds only what the README installs. */
async function compile(name, code) {
  const compilerOptions = {
    strict: true,
    skipLibCheck: false,
    module: "nodenext",
    target: "es2023",
    typeRoots: [join(dir, "types")],
    types: ["node"],
    // For `expectTypeOf` in the tests of the types.
    paths: { vitest: [resolve("node_modules/expect-type/dist/index.d.ts")] },
  };
  write(join(project, `${name}.ts`), code);
  write(join(project, `${name}.json`), JSON.stringify({ compilerOptions, files: [`${name}.ts`] }));
  const { stdout, stderr } = await tryAsUser(resolve("node_modules/.bin/tsc"), ["-p", `${name}.json`]);
  return stdout + stderr;
}

beforeAll(async () => {
  const { stdout } = await run("git", ["ls-files", "-z", "-co", "--exclude-standard"], { cwd: "." });
  sources = stdout.split("\0").filter(existsSync);
  for (const path of sources) cpSync(path, join(clone, path));
  mkdirSync(join(dir, "types"));
  symlinkSync(resolve("node_modules/@types/node"), join(dir, "types/node"));

  write(join(project, "package.json"), '{ "type": "module" }');
  const from = process.env.INSTALL_FROM === "git" ? await gitUrl() : await tarball();
  await install(from, "zod");
}, 600_000);

afterAll(() => rmSync(dir, { recursive: true, force: true }));

test("it brings no optional peer", () => {
  const peers = Object.keys(manifest.peerDependenciesMeta);
  expect(peers.filter((peer) => existsSync(join(project, "node_modules", peer)))).toEqual([]);
});

test("it holds each asset, and nothing that has no source", () => {
  const files = readdirSync(join(installed, "dist"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name).slice(join(installed, "dist/").length));
  const hasSource = (file) =>
    file.startsWith("chunks/") ||
    [file, file.replace(/\.(d\.ts|js)$/, ".ts")].some((path) => sources.includes(path));
  expect(files.filter((file) => !hasSource(file))).toEqual([]);

  const built = new Set(files.map((file) => file.split("/")[0]));
  const assets = sources.filter((path) => path.includes("/assets/") && built.has(path.split("/")[0]));
  expect(assets).toContain("inspector/assets/index.html");
  expect(assets.filter((asset) => !files.includes(asset))).toEqual([]);
});

test("publint has nothing to say", async () => {
  const { messages, pkg } = await publint({ pkgDir: installed, pack: false, strict: true });
  expect(messages.map((message) => formatMessage(message, pkg))).toEqual([]);
});

test("the README's example compiles under strict TypeScript, and says which package a model needs", async () => {
  expect(await compile("example", example)).toBe("");
  const { envs } = await providerServers("");
  const needed = { chat: "openai", anthropic: "@anthropic-ai/sdk", gemini: "@ai-sdk/google" };
  for (const [route, name] of Object.entries(needed))
    expect((await tryAsUser(process.execPath, ["example.js"], envs[route])).stderr).toContain(
      `Run: npm install ${name}\n`,
    );
});

test("the declarations of each entry point compile without the optional peers", async () => {
  const code = entryPoints.map((name, index) => `export * as entry${index} from "${name}";\n`).join("");
  expect(await compile("entry-points", code)).toBe("");
});

test("the tests of the public types pass on its declarations", async () => {
  cpSync("test/types/public", join(project, "types"), { recursive: true });
  const files = readdirSync("test/types/public").map((file) => file.replace(/\.ts$/, ".js"));
  expect(files).toContain("augmentation.js");
  expect(await compile("types", files.map((file) => `import "./types/${file}";\n`).join(""))).toBe("");
});

test("a project that imports only a subpath sees what the plugins add to the types", async () => {
  const code = `
    import type { sandboxTools } from "safepoint/sandbox";
    type Tool = Awaited<ReturnType<typeof sandboxTools>>[number];
    export type Added = Pick<Parameters<Tool["run"]>[1], "timers" | "tell" | "identity" | "subscriptions">;`;
  expect(await compile("subpath", code)).toBe("");
});

test.each(entryPoints)("%s imports, or says what to install", async (name) => {
  const { stdout } = await evaluate(`
    import("${name}").then(() => "imported", (error) => error.message).then(console.log);`);
  expect(stdout).toMatch(
    name === "safepoint/mcp" ? /Run: npm install @modelcontextprotocol\/client\n$/ : /^imported\n$/,
  );
});

test("safepoint demo plays its scenes", async () => {
  const { stdout, code } = await safepoint("demo");
  expect([stdout, code]).toEqual([expect.stringMatching(/(\d+) of \1 scenes passed/), undefined]);
});

test("the inspector serves its page", async () => {
  const { stdout, stderr } = await evaluate(`
    import { memoryBus } from "safepoint";
    import { createInspector } from "safepoint/inspector";
    const inspector = await createInspector({ bus: memoryBus() });
    const link = await inspector.listen();
    for (const file of ["", "main.js", "theme.css", "preact.js", "preact-hooks.js", "htm.js"])
      console.log((await fetch(new URL(file, link))).status);
    await inspector.close();`);
  expect([stdout, stderr]).toEqual(["200\n".repeat(6), ""]);
});

const { there, title } = needs(
  "doctor finds a shell, and names the packages that the rest needs",
  "bwrap",
  "adb",
);
test.skipIf(!there)(title, async () => {
  const { stdout } = await safepoint("doctor");
  expect(stdout).toMatch(
    /^shell +works\nnetwork .*npm install .*proxy-chain.*\nphone .*npm install fast-xml-parser/s,
  );
});

// Last, since the tests above are of a project with no provider's package.
test("the README's example runs on each provider, once its package is installed", async () => {
  await install("openai", "@anthropic-ai/sdk", "@ai-sdk/google");
  await compile("example", example);
  const { envs, used } = await providerServers("queue");
  for (const route of ROUTES) {
    const { stdout, stderr, code } = await tryAsUser(process.execPath, ["example.js"], envs[route]);
    expect([stdout, stderr, code], route).toEqual(["answered queue\n", "", undefined]);
  }
  expect(used()).toEqual(ROUTES);
}, 300_000);
