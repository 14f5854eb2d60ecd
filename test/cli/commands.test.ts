import { existsSync, readFileSync } from "node:fs";
import { Command } from "commander";
import { nkeys } from "nats";
import { describe, expect, onTestFinished, test } from "vitest";
import { addCommands } from "../../cli/grammar.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { inRepo, useBuild } from "./project.ts";

const project = useBuild();

async function nats(options) {
  const server = await startNats(options);
  onTestFinished(() => server.stop());
  return server;
}

/** A project whose server is up, and whose commands find it. */
async function served(env = {}) {
  const made = project();
  const server = await made.serve("agent.ts", { env });
  const start = (args, options) => made.start(args, { env, ...options });
  return { ...made, server, start, run: (args, options) => start(args, options).ended };
}

describe.for([
  { bus: "on disk", env: async () => ({}) },
  { bus: NATS, env: async () => ({ NATS_URL: (await nats()).url }), skip: !hasNats },
])("$bus", ({ env, skip }) => {
  test("send, watch and history show one conversation", { skip }, async () => {
    const { start, run } = await served(await env());
    expect(await run("send echo alice --id one good morning")).toMatchObject({ code: 0, stdout: "one\n" });
    const watch = start("watch echo alice --after 1 --json");
    await watch.printed('"settled"');
    const { json } = await run("send echo alice --wait --json --strategy QUEUE", { input: '{"a":\n1}\n' });
    expect(json).toEqual([{ id: expect.any(String), status: "answered", text: 'Heard: {"a":\n1}' }]);

    await watch.printed(`"settled","id":"${json[0].id}"`);
    expect((await watch.kill("SIGINT")).code).toBe(0);
    expect(watch.json[0].seq).toBe(2);
    expect(watch.json).toContainEqual({ type: "state", state: "thinking" });
    expect(watch.json).toContainEqual(expect.objectContaining({ id: json[0].id, rule: "explicit" }));

    const [third] = (await run("history echo alice --limit 2 --json")).json;
    const { stdout } = await run(`history echo alice --before ${third.id}`);
    expect(stdout).toMatch(/^ +1 .* user +good morning\n.* agent +Heard: good morning\n$/);
  });

  test("a timeout leaves the work running, and interrupt halts it", { skip }, async () => {
    const { server, start, run } = await served(await env());
    const waiter = start("send echo alice --id job --wait work");
    await server.printed("work has started");
    const impatient = await run("send echo alice --id job --timeout 0.05 --json work");
    expect(impatient).toMatchObject({ code: 3, json: [{ error: { code: "timeout" } }] });
    expect(waiter.code).toBeUndefined();

    // Its stdin stays open, as a script's may.
    expect((await run("interrupt echo alice")).code).toBe(0);
    expect(await waiter.ended).toMatchObject({
      code: 3,
      stdout: "",
      stderr: "safepoint: The event settled as interrupted.\n",
    });
  });

  test("a piped chat ends when each line has settled, and an unknown kind is refused", { skip }, async () => {
    const { start, run, write } = await served(await env());
    const chat = start("chat echo alice", { input: "work\n\n/Queue and more\n" });
    await chat.printed("work started");
    await chat.printed("and more  (queue: explicit)");
    write("done");
    expect((await chat.ended).code).toBe(0);
    expect(chat.stdout).toMatch(/agent +Heard: .*and more/s);

    const commands = ["send nobody alice hi", "watch nobody alice", "chat nobody alice"];
    for (const ended of await Promise.all(commands.map((command) => run(`${command} --json`)))) {
      expect(ended).toMatchObject({ code: 2, json: [{ error: { code: "unknown_kind" } }] });
    }
  });
});

test("an envelope is sent as one, and flags override its keys", async () => {
  const { run } = await served();
  const envelope = { ID: "old", source: "email", channel: "mail", content: { subject: "Refund" } };
  await run("send echo alice --envelope --id new --wait --wait-ms 5 --replaces refund", {
    input: JSON.stringify(envelope),
  });
  await run(["interrupt", "echo", "alice", "--strategy", "Preempt", "First", "this."]);
  await run("send echo alice --wait --strategy queue last");
  const { json } = await run("history echo alice --json");
  expect(json[0]).toMatchObject({
    role: "event",
    text: '{"subject":"Refund"}',
    event: { id: "new", waitMs: 5, replaces: "refund" },
  });
  expect(json[2]).toMatchObject({
    text: "First this.",
    event: { type: "user.interrupt", strategy: "preempt" },
  });
});

test("no text can send a control sequence to the terminal, and JSON keeps its value", async () => {
  const { run } = await served();
  const text = "\x1b[2J\x9b31m\r\x07\u202e\u2028日本語";
  const sent = await run("send echo alice --wait", { input: text });
  expect(sent.stdout).toBe("Heard: \\u001b[2J\\u009b31m\\u000d\\u0007\\u202e\\u2028日本語\n");
  const others = await Promise.all([
    run("history echo alice --json"),
    run("history echo alice"),
    run(["send", "echo", "alice", "--strategy", text]),
  ]);
  expect(others[0].json[0].text).toBe(text);
  for (const { stdout, stderr } of others) {
    expect(stdout + stderr).toContain("日本語");
    expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  }
});

test("a closed pipe ends a command quietly, and a full one loses nothing", async () => {
  const { start, run } = await served();
  const watch = start("watch echo alice --after 0");
  watch.child.stdout.destroy();
  await run("send echo alice hello");
  expect(await watch.ended).toMatchObject({ code: 0, stderr: "" });

  const text = "語".repeat(200_000);
  expect((await run("send echo alice --wait", { input: text })).stdout).toBe(`Heard: ${text}\n`);
});

test.each([
  ["sned", "usage", /Did you mean send/],
  ["send echo", "usage", /missing required argument 'name'/],
  ["send echo alice --strategy soon hi", "usage", /cancel, preempt, queue, parallel/],
  ["send echo alice --timeout 0 hi", "usage", /number of seconds/],
  ["send echo alice --namespace a hi", "usage", /--namespace needs --nats/],
  ["send echo alice --max-bytes 9 hi", "usage", /--max-bytes needs --nats/],
  ["send echo alice --envelope {", "invalid_event", /not JSON/],
  ['send echo alice --envelope {"contnet":1}', "invalid_event", /contnet/],
  ["watch a.b alice", "invalid_address", /is not a kind/],
  ["watch echo alice --after -1", "usage", /whole number/],
  ["chat echo", "usage", /<kind> <name>/],
])("%s is a usage error", async (args, code, message) => {
  expect(await project().run(`${args} --json`)).toMatchObject({
    code: 2,
    stderr: "",
    json: [{ error: { code, message: expect.stringMatching(message) } }],
  });
});

test("history says so when nothing has been served, and makes no folder", async () => {
  const { run, path } = project();
  expect(await run("history echo alice")).toMatchObject({ code: 4, stderr: expect.stringMatching(/serve/) });
  expect(existsSync(path(".safepoint"))).toBe(false);
});

test("--help has examples and exit codes, and --version is the package's", async () => {
  const { run } = project();
  const { version } = JSON.parse(readFileSync(inRepo("package.json"), "utf8"));
  expect(await run("--version")).toMatchObject({ code: 0, stdout: `${version}\n` });
  expect(await run("--help")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Examples:.*Exit codes:/s),
  });
  expect(await run([])).toMatchObject({ code: 2, stderr: expect.stringContaining("Commands:") });
});

test("each command's help has examples, and says what --json prints", () => {
  const program = new Command();
  addCommands(program, async () => {});
  expect(program.commands.length).toBeGreaterThan(15);
  for (const command of program.commands) {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help, command.name()).toMatch(/Examples:.*With --json, it prints:\n {2}\S/s);
  }
});

describe.skipIf(!hasNats)(NATS, () => {
  test("the password in a URL is used, and never printed", async () => {
    const server = await nats({ config: 'authorization { user: pat, password: "hunter2" }' });
    const { serve, run } = project();
    const url = `nats://pat:hunter2@${server.url}`;
    const worker = await serve(`agent.ts --nats ${url} --namespace staging`);
    expect(worker.stdout).toBe(`Serving echo on NATS at nats://${server.url} in namespace staging\n`);
    const sent = await run(`send echo alice --nats ${url} --namespace staging --wait hi`);
    expect(sent.stdout).toBe("Heard: hi\n");

    const mistakes = await Promise.all([
      run(`send echo alice --nats ${url} hi`),
      run(`send echo alice --nats nats://pat:hunter2x@${server.url} hi`),
      run(`send echo alice --nats nats://pat:hunter2/@${server.url} hi`),
      run(`send echo alice --nat=hunter2@${server.url} hi`),
      run(`send echo alice --nats ${url} --dir here hi`),
      run(`send ${url} alice hi`),
    ]);
    await server.kill();
    mistakes.push(await run(`send echo alice --nats ${url} hi`));
    expect(mistakes.map(({ code }) => code)).toEqual([2, 1, 2, 2, 2, 2, 4]);
    for (const { stdout, stderr } of mistakes) expect(stdout + stderr).not.toContain("hunter2");
  });

  test("--creds signs in, and a bad file is named", async () => {
    const user = nkeys.createUser();
    const server = await nats({ config: `authorization { users: [{ nkey: ${user.getPublicKey()} }] }` });
    const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
    const creds = block("NATS USER JWT", "unused") + block("USER NKEY SEED", Buffer.from(user.getSeed()));
    const { serve, run } = project({
      files: {
        "user.creds": creds,
        "windows.creds": creds.replaceAll("\n", " \r\n"),
        "bad.creds": "nonsense",
      },
    });
    const send = `send echo alice --wait hi --nats ${server.url}`;
    await serve(`agent.ts --nats ${server.url} --creds user.creds`);

    expect((await run(`${send} --creds windows.creds`)).stdout).toBe("Heard: hi\n");
    expect((await run(send)).stderr).toMatch(/authorization/i);
    expect((await run(`${send} --creds bad.creds`)).stderr).toContain("credentials from bad.creds");
  });

  test("a domain and the streams' settings reach the bus", async () => {
    const env = { NATS_URL: (await nats({ jetstream: "domain: hub" })).url, NATS_DOMAIN: "other" };
    const { run, serve } = project();
    await serve("agent.ts --domain hub --max-bytes 1000000 --replicas 1 --storage memory", { env });
    expect((await run("send echo alice --wait hi", { env })).stderr).toMatch(/\$JS\.other\.API/);
    expect((await run("send echo alice --wait --api-prefix $JS.hub.API hi", { env })).code).toBe(0);
  });

  test("--dir wins over NATS_URL", async () => {
    const env = { NATS_URL: (await nats()).url };
    expect((await project().serve("agent.ts --dir data", { env })).stdout).toContain("on disk");
  });
});
