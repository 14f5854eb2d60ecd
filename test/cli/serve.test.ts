import { existsSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { safepoint } from "./in-process.ts";
import { useBuild } from "./project.ts";

const project = useBuild();

const AGENT = `const agent = (name) => ({ name, model: { generate: async () => ({ text: name, calls: [] }) } });`;

test("a conversation outlasts kill -9, and its unfinished work resumes only under the next server", async () => {
  const { serve, run, write, path } = project();
  const first = await serve();
  expect(first.stdout).toMatch(/^Serving echo on disk in .*\.safepoint\n$/);
  expect((await run("send echo alice --wait hello")).stdout).toBe("Heard: hello\n");
  await run("send echo alice --id job work");
  await first.printed("work has started");
  await first.kill("SIGKILL");

  expect(existsSync(path(".safepoint/server.json"))).toBe(true);
  expect(await run("send echo alice hello")).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("not running"),
  });

  write("done");
  const { json, stderr } = await run("history echo alice --json");
  expect(json.slice(0, 2).map(({ text }) => text)).toEqual(["hello", "Heard: hello"]);
  expect(stderr).toBe("");

  await (await serve()).printed("work has started");
  expect((await run("send echo alice --id job --wait work")).stdout).toBe("Heard: worked\n");
  expect((await run("send echo alice --wait recall")).stdout).toBe("First: hello\n");
});

test("a second server on a folder is refused, and leaves the first within reach", async () => {
  const { serve, run } = project();
  await serve("agent.ts --dir data");
  const second = await run("serve agent.ts --dir data");
  expect(second).toMatchObject({ code: 4, stdout: "" });
  expect(second.stderr).toMatch(/data is in use by another runtime/);
  expect((await run("send echo alice --dir data --wait hi")).stdout).toBe("Heard: hi\n");
});

test("the local server's file is private, and a call without its token is refused", async () => {
  const { serve, run, path } = project();
  await serve();
  const file = path(".safepoint/server.json");
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const { port, token } = JSON.parse(readFileSync(file, "utf8"));
  const post = (headers, body) => fetch(`http://127.0.0.1:${port}`, { method: "POST", headers, body });
  const ask = (event) => JSON.stringify({ kind: "echo", name: "alice", method: "ask", event });
  for (const wrong of ["0".repeat(token.length), "short"]) {
    expect((await post({ authorization: `Bearer ${wrong}` }, ask("wrong"))).status).toBe(401);
  }
  expect((await post({}, ask("none"))).status).toBe(401);

  const right = { authorization: `Bearer ${token}` };
  expect(await (await post(right, "{")).json()).toMatchObject({ error: { code: "invalid_request" } });
  expect(await (await post(right, ask("right"))).json()).toMatchObject({ value: { status: "answered" } });
  const { json } = await run("history echo alice --json");
  expect(json.map(({ text }) => text)).toEqual(["right", "Heard: right"]);
});

test("a signal lets a running tool finish, tells those who wait, and removes the server's file", async () => {
  const { serve, start, run, write, path } = project();
  const server = await serve();
  const waiters = [start("send echo alice --wait work"), start("watch echo alice --after 0")];
  await waiters[1].printed("work started");
  server.child.kill("SIGTERM");
  await server.printed("Waiting for running tools");
  write("done");

  expect((await server.ended).code).toBe(0);
  for (const waiter of waiters) expect((await waiter.ended).code).toBe(4);
  expect(existsSync(path(".safepoint/server.json"))).toBe(false);
  expect((await run("history echo alice")).stdout).toContain("work returned: worked");
});

test("a second signal exits at once", async () => {
  const { serve, run, path } = project();
  const server = await serve();
  await run("send echo alice work");
  await server.printed("work has started");
  server.child.kill("SIGINT");
  await server.printed("Waiting for running tools");
  expect((await server.kill("SIGINT")).code).toBe(130);
  expect(existsSync(path(".safepoint/server.json"))).toBe(false);
});

test.each(["module", "commonjs"])(
  "a .ts file in a %s project shares the command's Safepoint",
  async (type) => {
    const { code, json } = await project({ type }).run("chat --module agent.ts --json", { input: "fail\n" });
    expect(json).toContainEqual(expect.objectContaining({ type: "error", code: "model_auth" }));
    expect(code).toBe(3);
  },
);

test.each([
  ["all.mjs", `export const a = agent("a"), b = [a, agent("b")], other = { name: "x", model: "large" };`],
  ["all.cjs", `module.exports = { a: agent("a"), b: [agent("b")] };`],
  ["all.cts", `export const agents: object[] = [agent("a")]; export default agent("b");`],
])("every agent that %s exports is served, once", async (file, source) => {
  const server = await project({ files: { [file]: AGENT + source } }).serve(`${file} --json`);
  expect(server.json[0].kinds.toSorted()).toEqual(["a", "b"]);
});

test("an export named options applies without a list of agents", async () => {
  const source = `${AGENT} export default agent("a");
    export const options = { onUsage: ({ address }) => console.error("billed", address.name) };`;
  const { serve, run } = project({ files: { "billed.js": source } });
  const server = await serve("billed.js");
  await run("send a alice hi");
  await server.printed("billed alice");
  expect(server.stderr).toBe("billed alice\n");
});

test("a module's runtime options apply, and a timer of its own does not hold up the exit", async () => {
  const source = `import { memoryBus } from "safepoint"; ${AGENT} setInterval(() => {}, 1000);
    export default { agents: [agent("a")], bus: memoryBus(), limits: { eventBytes: 100 } };`;
  const { serve, run, path } = project({ files: { "options.js": source } });
  const server = await serve("options.js");
  expect(server.stdout).toBe("Serving a on the module's own bus\n");
  expect((await run(["send", "a", "alice", "x".repeat(100)])).stderr).toContain("limits.eventBytes");
  expect((await server.kill("SIGINT")).code).toBe(0);
  expect(existsSync(path(".safepoint/store"))).toBe(false);
});

test.each([
  ["is missing", undefined, /There is no file .*bad\.ts/],
  ["throws", `\nthrow new Error("No key.");`, /Cannot load bad\.ts: No key\.\n\s+at .*bad\.ts:2:/],
  ["has no agents", "export const answer = 42;", /bad\.ts exports no agents/],
])("a module that %s gives a clear error, and makes no folder", async (_, source, message) => {
  const { run, path } = project({ files: source && { "bad.ts": source } });
  expect(await run("serve bad.ts")).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  expect(existsSync(path(".safepoint"))).toBe(false);
});

test("serve logs a failed turn, and watch opens with what waits", async () => {
  const { serve, start, path } = project();
  const server = await serve();
  const send = (args) => safepoint(`send echo alice --dir ${path(".safepoint")} ${args}`);
  await send("--wait fail");
  await send('--wait --envelope {"content":"hi","output":{"type":"object"}}');
  await server.printed("output schema");
  expect(server.stderr.split("\n").slice(0, -1)).toEqual([
    "safepoint: echo alice failed (model_auth): The key is wrong.",
    expect.stringContaining("echo alice failed (event_failed): The reply did not match"),
  ]);

  await send("pay");
  const watch = start("watch echo alice");
  await watch.printed("approval");
  await safepoint(`approve echo alice --dir ${path(".safepoint")}`);
  await watch.printed("Heard: paid");
  expect(watch.stdout.match(/approval +pay/g)).toHaveLength(1);
});

test("with no server, a command runs the last module for its own agent and no other", async () => {
  const { serve, run, path } = project({
    files: {
      "expiring.ts": 'import echo from "./agent.ts"; export default { ...echo, expire: { idle: "1d" } };',
    },
  });
  const server = await serve();
  const local = (args) => safepoint(`${args} --dir ${path(".safepoint")}`);
  await local("send echo alice pay");
  await local("send echo bob work");
  await server.printed("work has started");
  await expect.poll(async () => (await local("list --need approval")).stdout).toContain("alice");
  await server.kill("SIGKILL");

  expect(await local("approve echo alice")).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("--module"),
  });
  expect(await run("approve echo alice")).toMatchObject({ code: 0, stderr: "" });
  expect((await local("history echo alice")).stdout).toContain("Heard: paid");
  // Its new declaration is sent to every agent.
  expect(await run("delete echo alice --yes --module expiring.ts")).toMatchObject({ code: 0, stderr: "" });
  expect((await local("list")).stdout).toBe("tool-running  echo bob\n");
  await (await serve()).printed("work has started");
});

test("resume has a parked agent go on", async () => {
  const { serve, run, path } = project({
    files: {
      "fragile.ts": 'import echo from "./agent.ts"; export default { ...echo, limits: { recoveries: 0 } };',
    },
  });
  const local = (args) => safepoint(`${args} --dir ${path(".safepoint")}`);
  const first = await serve("fragile.ts");
  await local("send echo alice work");
  await first.printed("work has started");
  await first.kill("SIGKILL");
  await (await serve("fragile.ts")).printed("failed (parked)");
  await expect.poll(async () => (await local("status echo alice")).stdout).toMatch(/^parked/m);
  expect((await local("resume echo alice")).stdout).toBe("echo alice has resumed.\n");
  expect((await run("send echo alice --wait hi")).code).toBe(0);
});
