import { execFile } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect, promisify } from "node:util";
import { ClassicLevel } from "classic-level";
import { mcpServer } from "safepoint/mcp";
import { manualClock } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { call, start, tempDir, until } from "../../support/harness.ts";
import { connect, use } from "./servers.ts";

function desk(...args) {
  const log = join(tempDir(), "log");
  writeFileSync(log, "");
  const lines = () => readFileSync(log, "utf8").split("\n").filter(Boolean);
  return {
    options: {
      command: process.execPath,
      args: ["test/integrations/mcp/fixtures/desk.mjs", log, ...args],
      env: { KEY: "sk-very-secret" },
    },
    noted: (key) => lines().flatMap((line) => JSON.parse(line)[key] ?? []),
    sabotage: () => writeFileSync(`${log}.broken`, ""),
    mend: () => rmSync(`${log}.broken`),
  };
}

function isRunning(pid) {
  try {
    process.kill(pid, 0);
    // An orphan that has ended stays listed where nothing reaps it, as in many containers.
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

test("a halt reaches a stdio server as a cancellation, and its chatter harms nothing", async () => {
  const { options, noted } = desk();
  const server = await connect(options);
  const { agent } = await start({ tools: server.tools, script: [call("hang")] });
  await agent.send("Go.");
  await until(() => noted("called").length);
  await agent.interrupt();
  await until(() => noted("cancelled").length);
  expect([await use(server, "chatter"), server.reports]).toEqual(["Done.", []]);
});

test("a server that dies fails its call, is reported once, and is started again with backoff", async () => {
  const { options, noted, sabotage, mend } = desk();
  const clock = manualClock();
  const server = await connect({ ...options, clock });
  sabotage();
  expect(await use(server, "die")).toMatch(
    /gave no result\. The connection was lost\. The call may have taken effect/,
  );
  expect(await use(server, "hello")).toMatch(/It is down.*The call did not run\.$/);
  expect(noted("started")).toHaveLength(1);

  await clock.advance(250);
  expect(await use(server, "hello")).toMatch(/did not run/);
  mend();
  await clock.advance(499);
  expect(await use(server, "hello")).toMatch(/did not run/);
  expect(noted("started")).toHaveLength(2);

  await clock.advance(1);
  expect([await use(server, "hello"), noted("called")]).toEqual(["Hello.", ["die", "hello"]]);
  expect(server.reports).toEqual([
    'The MCP server desk is down, and its tools fail until it is back. It exited with code 3. Its stderr ends with "Out of luck with [hidden: KEY]".',
  ]);
  expect(server.notes).toEqual(["The MCP server desk is back."]);
  await use(server, "die");
  expect(server.reports).toHaveLength(2);
});

test("a death is noticed while the server's own child holds the pipes, and that child is ended", async () => {
  const { options, noted } = desk("stubborn");
  const server = await connect({ ...options, clock: manualClock() });
  expect(await use(server, "die")).toContain("may have taken effect");
  await until(() => !isRunning(noted("child")[0]));
});

test("close() leaves no process, even of a server that ignores SIGTERM, and starts no other", async () => {
  const { options, noted } = desk("stubborn");
  const server = await connect(options);
  const result = use(server, "hang");
  await until(() => noted("called").length);
  await server.close();
  expect([isRunning(noted("started")[0]), noted("ignored"), noted("cancelled")]).toEqual([
    false,
    ["SIGTERM"],
    [true],
  ]);
  await until(() => !isRunning(noted("child")[0]));
  expect(await result).toContain("may have taken effect");
  expect(await use(server, "hello")).toMatch(/closed.*did not run/);
  expect([noted("started").length, server.reports]).toEqual([1, []]);
});

test("a message that is too long ends the session, and not the worker", async () => {
  const server = await connect({ ...desk().options, clock: manualClock() });
  expect(await use(server, "flood")).toContain("may have taken effect");
  expect(server.reports).toEqual([expect.stringContaining("It sent a message of over")]);
});

test.runIf(existsSync("/proc/self/fd"))("a server does not inherit an addon's open files", async () => {
  const dir = tempDir();
  const db = new ClassicLevel(dir);
  await db.open();
  onTestFinished(() => db.close());
  const files = await use(await connect(desk().options), "files");
  expect(files).toMatch(/socket:|pipe:/);
  expect(files).not.toContain(dir);
});

test("a server that cannot start gives an error that says why, and holds no secret", async () => {
  const { options, sabotage } = desk();
  sabotage();
  const error = await connect(options).catch((thrown) => thrown);
  expect(error.message).toMatch(/could not be connected\. It exited with code 2\..*Bad key \[hidden: KEY\]/);
  expect(inspect(error, { depth: 9 })).not.toContain("very-secret");
  await expect(connect({ command: join(tempDir(), "absent") })).rejects.toThrow(
    /could not be started.*ENOENT/,
  );
  const mute = { command: process.execPath, args: ["-e", "process.stdin.resume()"], connectMs: 50 };
  await expect(connect(mute)).rejects.toThrow("did not answer within 50 ms");
});

test.each([
  [{ name: "a" }, "a command to run, or else a url"],
  [{ name: "a", command: "x", url: "http://127.0.0.1/" }, '"command"'],
  [{ name: "a b", command: "x" }, "name: "],
  [{ name: "a", url: "file:///x" }, "an http or https URL"],
  [
    { name: "a", url: "http://127.0.0.1/", headers: { a: "secret\nb" } },
    /headers.a: expected one line of ASCII$/,
  ],
])("bad options are refused: %j", async (options, problem) => {
  await expect(mcpServer(options)).rejects.toThrow(problem);
});

test("importing safepoint/mcp without the SDK names the install command", async () => {
  const hooks = join(tempDir(), "hooks.mjs");
  const hide = 'name.startsWith("@modelcontextprotocol/") ? "safepoint-absent-peer" : name';
  writeFileSync(hooks, `export const resolve = (name, context, next) => next(${hide}, context);`);
  const script = `(await import("node:module")).register(${JSON.stringify(pathToFileURL(hooks))});
    await import("./integrations/mcp/index.ts").catch(({ code, message }) => console.log(code, message));`;
  const { stdout } = await promisify(execFile)(process.execPath, [
    "--import=tsx",
    "--input-type=module",
    "-e",
    script,
  ]);
  expect(stdout).toMatch(/^invalid_config .*npm install @modelcontextprotocol\/client\n$/);
});
