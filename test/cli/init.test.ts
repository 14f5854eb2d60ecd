import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DEPENDENCIES } from "../../cli/init/templates.ts";
import { tempDir } from "../support/harness.ts";
import { providerServers } from "../support/providers.ts";
import { safepoint } from "./in-process.ts";
import { inRepo, useBuild } from "./project.ts";

const project = useBuild();

const manifestIn = (dir) => JSON.parse(readFileSync(join(dir, "package.json"), "utf8"));

test("a new project runs with no key, and with a real model once .env has one", async () => {
  const { run, path, write } = project();
  expect((await run("init app")).stdout).toContain("cd app\n  npm install\n  npm start");
  expect(manifestIn(path("app")).dependencies.safepoint).toBe("file:vendor/safepoint");
  expect(manifestIn(path("app/vendor/safepoint"))).not.toHaveProperty("scripts");
  expect(existsSync(path("app/vendor/safepoint/dist/cli/main.js"))).toBe(true);
  expect(statSync(path("app/.env")).mode & 0o777).toBe(0o600);

  const env = readFileSync(path("app/.env"), "utf8");
  write(".env", env);
  const chat = "chat --module app/agent.ts";
  expect(await run(chat, { input: "mail\n/approve\n" })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/approval +send_mail.*agent +The tool said: No mail went/s),
  });

  const { ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL } = (
    await providerServers("From a model.", "claude-haiku-4-5")
  ).envs.anthropic;
  write(".env", env.replace("ANTHROPIC_API_KEY=", `$&${ANTHROPIC_API_KEY}`));
  expect((await run(chat, { input: "Hi\n", env: { ANTHROPIC_BASE_URL } })).stdout).toContain("From a model.");
});

test("it depends on the clone that it runs from, or on what --from names, and never on the bare name", async () => {
  const tarball = join(tempDir(), "safepoint-0.1.0.tgz");
  writeFileSync(tarball, "");
  for (const [flags, spec] of [
    ["", `file:${inRepo("").slice(0, -1)}`],
    [` --from ${tarball}`, `file:${tarball}`],
    [" --from git+https://example.com/safepoint.git#v1", "git+https://example.com/safepoint.git#v1"],
  ]) {
    const dir = tempDir();
    await safepoint(`init ${dir}${flags}`);
    expect(manifestIn(dir).dependencies.safepoint).toBe(spec);
  }
  const dir = tempDir();
  for (const from of ["safepoint", "latest", "^0.1.0"])
    expect((await safepoint(`init ${dir} --from ${from}`)).code).toBe(2);
  expect(readdirSync(dir)).toEqual([]);
  expect(manifestIn(inRepo("")).devDependencies).toMatchObject(DEPENDENCIES);
});

test("it overwrites nothing, and says what an existing project lacks", async () => {
  const dir = tempDir();
  const files = {
    "package.json": '\ufeff{ "dependencies": { "safepoint": "file:x.tgz", "zod": "4", "openai": "6" } }',
    ".env": "A=1",
    ".gitignore": ".env*\r\n",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  const [result] = (await safepoint(`init ${dir} --json`)).json;
  expect(result).toMatchObject({ created: ["agent.mts"], unignored: [".safepoint"] });
  expect(result.next[1]).toMatch(/^npm install '@ai-sdk\/google@\S+ '@anthropic-ai\/sdk@\S+$/);
  for (const [name, text] of Object.entries(files)) expect(readFileSync(join(dir, name), "utf8")).toBe(text);
  expect((await safepoint(`init ${dir} --json`)).json[0].created).toEqual([]);
});

const ENV = "\ufeffA=1\r\n  export B=\"two # words\"\r\n# C=3\r\n\r\nD = 'é' # note\r\nREAL=file\r\n";

test.each(["utf8", "utf16le"])(".env is read as %s, and the real environment wins", async (encoding) => {
  const source = `const { A, B, C, D, REAL } = process.env; console.log(JSON.stringify({ A, B, C, D, REAL })); process.exit();`;
  const { run } = project({ files: { ".env": Buffer.from(ENV, encoding), "env.js": source } });
  expect((await run("serve env.js", { env: { REAL: "shell" } })).json).toEqual([
    { A: "1", B: "two # words", D: "é", REAL: "shell" },
  ]);
});

test.each([
  [
    "UTF-16 appended to UTF-8",
    [Buffer.from("A=1\n"), Buffer.from("B=2\n", "utf16le")],
    /\.env is not UTF-8 text: it has NUL/,
  ],
  ["a Latin-1 value", [Buffer.from("B=é\n", "latin1")], /B in \.env is not UTF-8 text/],
])(".env with %s gets a warning, and sets no garbled value", async (_, parts, warning) => {
  const source = "console.log(JSON.stringify({ B: process.env.B })); process.exit();";
  const { run } = project({ files: { ".env": Buffer.concat(parts), "env.js": source } });
  expect(await run("serve env.js")).toMatchObject({ stdout: "{}\n", stderr: expect.stringMatching(warning) });
});
