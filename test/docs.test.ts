import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { scriptedModel, strictServer } from "safepoint/simulator";
import { expect, onTestFinished, test, vi } from "vitest";
import { decodeBody } from "../bus/envelope.ts";
import { run as safepoint } from "../cli/program.ts";
import { sharedBuild } from "./support/shared-build.ts";

const pages = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  "examples/backend/README.md",
  ...readdirSync("docs", { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const run = (program, args, options) =>
  promisify(execFile)(resolve("node_modules/.bin", program), args, options);
const FENCE = /^```(\w*)\n(.*?)^```/gms;
const blocksOf = (page) =>
  [...readFileSync(page, "utf8").matchAll(FENCE)].map(([, language, code]) => ({ language, code }));
const snippetsOf = (page, wanted = "ts") =>
  blocksOf(page).flatMap(({ language, code }) => (language === wanted ? [code] : []));

/** Each command in an `sh` block, and each piece of inline code, without its comment and leading variables. */
const commands = pages
  .flatMap((page) => [
    ...snippetsOf(page, "sh"),
    ...(
      readFileSync(page, "utf8")
        .replace(FENCE, "")
        .match(/`[^`]+`/g) ?? []
    ).map((span) => span.slice(1, -1)),
  ])
  .flatMap((text) => text.replace(/ #.*/g, "").split(/\n|&&| \| /))
  .map((command) => command.trim().replace(/^(\w+=\S+ +)*(npx --no -- )?/, ""));

async function helpOf(command) {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  await safepoint([command, "--help"]);
  const help = write.mock.calls.map(([text]) => text).join("");
  write.mockRestore();
  return help;
}

/** A project inside this one, so that it finds the packages, with "safepoint" mapped to the source. */
function project(files) {
  mkdirSync(".scratch", { recursive: true });
  const dir = resolve(mkdtempSync(".scratch/docs-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const compilerOptions = { jsx: "react-jsx" };
  const tsconfig = JSON.stringify({ extends: "../../tsconfig.json", compilerOptions, include: ["."] });
  for (const [name, text] of Object.entries({ ...files, "tsconfig.json": tsconfig }))
    writeFileSync(join(dir, name), text);
  return dir;
}

/** A project in which "safepoint" is the built package, which starts much sooner than the source. */
async function builtProject(files) {
  const dir = mkdtempSync(join(await sharedBuild(), "docs-"));
  for (const [name, text] of Object.entries({ ...files, "tsconfig.json": "{}" }))
    writeFileSync(join(dir, name), text);
  return dir;
}
const builtCli = async () => join(await sharedBuild(), "dist/cli/main.js");

test("the code in the docs compiles under strict TypeScript", async () => {
  const files = pages.flatMap((page) =>
    ["ts", "tsx"].flatMap((language) =>
      snippetsOf(page, language).map((code, index) => [
        `${page.replaceAll("/", "-")}.${index}.${language}`,
        code,
      ]),
    ),
  );
  const dir = project(Object.fromEntries(files));
  const { stdout } = await run("tsc", ["-p", dir]).catch((failure) => failure);
  expect([files.length > 3, stdout]).toEqual([true, ""]);
});

test("the README's example runs", async () => {
  const model = scriptedModel(({ tools }) => (tools.length > 0 ? "Nearly done." : "queue"));
  const server = await strictServer({ models: { test: model } });
  onTestFinished(() => server.close());
  const cwd = await builtProject({ "example.ts": snippetsOf("README.md")[0] });
  const env = {
    ...process.env,
    OPENAI_MODEL: "test",
    OPENAI_BASE_URL: server.baseURL,
    OPENAI_API_KEY: server.apiKey,
  };
  const { stdout } = await run("tsx", ["example.ts"], { cwd, env });
  expect([stdout, server.rejections]).toEqual(["answered Nearly done.\n", []]);
});

test("the testing guide's tests pass", async () => {
  const snippets = snippetsOf("docs/guides/testing.md");
  const files = Object.fromEntries(snippets.map((code, index) => [`${index}.ts`, code]));
  const main = Object.keys(files).map((name) => `import "./${name}";`);
  const cwd = await builtProject({ ...files, "main.ts": main.join("\n") });
  const { stdout } = await run("tsx", ["--test-reporter=tap", "main.ts"], { cwd });
  expect(stdout).toContain(`# pass ${snippets.length}\n# fail 0\n`);
});

test("the README's first screen shows lines of the demo, in order", async () => {
  const shown = snippetsOf("README.md", "text")[0].trimEnd().split("\n");
  const options = { cwd: await builtProject({}), env: {} };
  const { stdout } = await promisify(execFile)(process.execPath, [await builtCli(), "demo"], options);
  const [firstScene] = stdout.split("Scene 2");
  const printed = firstScene.split("\n").map((line) => line.replace(/^ *[\d.]+s +/, ""));
  expect(printed.filter((line) => shown.includes(line))).toEqual(shown);
});

/** The tutorial's search sleeps for 15 s. With this loaded first, it ends when the test sends a message. */
const MANUAL_SEARCH = `
import { once } from "node:events";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
const sleep = timers.setTimeout;
timers.setTimeout = (ms, value, options) => ms === 15_000 ? once(process, "message", options) : sleep(ms, value, options);
syncBuiltinESMExports();`;

test("the tutorial's agent prints, and tells its model, what the page shows", async () => {
  const [chat, transcript] = snippetsOf("docs/tutorial.md", "text");
  const cwd = await builtProject({
    "agent.ts": snippetsOf("docs/tutorial.md")[0],
    "search.js": MANUAL_SEARCH,
  });
  const child = fork(await builtCli(), ["chat", "--module", "agent.ts"], {
    cwd,
    env: {},
    execArgv: ["--import", "./search.js"],
    stdio: ["pipe", "pipe", "inherit", "ipc"],
  });
  const closed = once(child, "close");
  onTestFinished(() => child.kill());
  let printed = "";
  child.stdout.on("data", (chunk) => {
    printed += chunk;
  });

  child.stdin.write("Find a flight to Oslo.\n");
  await expect.poll(() => printed).toContain("started");
  child.stdin.end("Will I need an umbrella?\n");
  await expect.poll(() => printed).toContain("rain");
  child.send("end the search");
  await closed;

  // Without a terminal, the chat also says where a line goes.
  expect(printed.replace("  (to the router)", "")).toBe(chat);
  const withoutIds = (text) => text.replace(/(as task|your call) \w{9}/g, "$1 ID");
  expect(withoutIds(readFileSync(join(cwd, "transcript.txt"), "utf8"))).toBe(withoutIds(transcript));
});

test("no code block is in a language that goes unchecked", () => {
  // test/examples/publishers.test.ts runs the Python.
  const known = ["ts", "tsx", "python", "sh", "json", "mermaid", "text"];
  expect(pages.flatMap(blocksOf).filter(({ language }) => !known.includes(language))).toEqual([]);
});

test("each safepoint command exists, with its flags", async () => {
  const lines = commands
    .map((command) => command.replace(/^npm start --/, "safepoint demo"))
    .filter((command) => /^safepoint \w/.test(command));
  expect(lines.length).toBeGreaterThan(10);
  for (const line of lines) {
    const [, name] = line.split(" ");
    const help = await helpOf(name);
    expect(help, line).toContain(`Usage: safepoint ${name} `);
    const offered = help.match(/(?<=^ {2}(?:-\w, )?)--[\w-]+/gm);
    expect(offered, line).toEqual(expect.arrayContaining(line.match(/(?<= )--[\w-]+/g) ?? []));
  }
});

test("each npm script exists, and no command fetches the package by its name", () => {
  const { scripts } = JSON.parse(readFileSync("package.json", "utf8"));
  const named = commands.flatMap((command) => /^npm (?:run |(?=start|test))(\S+)/.exec(command)?.[1] ?? []);
  expect([named.length > 3, named.filter((name) => !scripts[name])]).toEqual([true, []]);
  expect(commands.filter((command) => /^(npx|npm (i|install)( .*)?) safepoint( |@|$)/.test(command))).toEqual(
    [],
  );
});

test("each JSON block, and each --envelope, is an event", () => {
  const bodies = [
    ...pages.flatMap((page) => snippetsOf(page, "json")),
    ...commands.flatMap((command) => /--envelope '(.*)'/.exec(command)?.[1] ?? []),
  ];
  const problems = bodies.flatMap(
    (body) => decodeBody(Buffer.from(body), { lane: "input", id: "1" }).problem ?? [],
  );
  expect([bodies.length > 1, problems]).toEqual([true, []]);
});

test("the manual's index links to each of its pages", () => {
  const index = readFileSync("docs/README.md", "utf8");
  const others = pages.filter((page) => page.startsWith("docs/") && page !== "docs/README.md");
  expect(others.filter((page) => !index.includes(`](${page.slice("docs/".length)})`))).toEqual([]);
});

test.each(pages)("each link in %s leads somewhere", (page) => {
  const anchorsOf = (file) =>
    [...readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [...readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(
    ([, path, anchor]) => {
      const file = path ? join(dirname(page), path) : page;
      return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});
