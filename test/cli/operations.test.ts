import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime, defineTool, embeddedBus, natsBus, SafepointError } from "safepoint";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { sqliteDatabase } from "../../bus/local/sqlite/sqlite-database.ts";
import { offerLocally } from "../../cli/local/server.ts";
import { writeWholeFile } from "../../cli/whole-file.ts";
import { call, tempDir, until } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { safepoint } from "./in-process.ts";

const asCall = (name, input) => ({ text: "", calls: [{ name, arguments: JSON.stringify(input) }] });

async function onDisk() {
  const dir = tempDir();
  return { bus: embeddedBus({ dir }), flags: `--dir ${dir}`, dir };
}

async function onNats() {
  const server = await startNats();
  onTestFinished(() => server.stop());
  return { bus: natsBus({ servers: server.url }), flags: `--nats ${server.url}`, server };
}

/** A worker whose model calls the tool that a message names, and a way to run commands on its bus. */
async function served(place) {
  const { bus, flags, dir, server } = await place();
  const ran = [];
  const refund = defineTool({
    name: "refund",
    description: "Refunds.",
    input: z.object({ euros: z.number() }),
    needsApproval: true,
    run: ({ euros }) => `refunded ${ran.push(euros) && euros}`,
  });
  const login = defineTool({
    name: "login",
    description: "Logs in.",
    input: z.object({ code: z.string() }),
    run: ({ code }, { reveal }) => void ran.push(reveal(code)),
  });
  const model = {
    async generate({ messages }) {
      const { text } = messages.at(-1);
      if (text === "fail") throw new SafepointError("model_auth", "The key is wrong.");
      if (text.startsWith('{"calls"'))
        return {
          text: "",
          calls: JSON.parse(text).calls.flatMap((each) => asCall(each.name, each.input).calls),
        };
      const code = /secret:\w+/.exec(text)?.[0];
      return code ? asCall("login", { code }) : { text: `Heard: ${text}`, calls: [] };
    },
  };
  const agents = [{ name: "shop", model, router: false, tools: [refund, login], messaging: {} }];
  const runtime = await createRuntime({ agents, bus, limits: { closeMs: 0 } });
  const withdraw = dir && (await offerLocally(runtime, dir));
  const stop = async () => {
    await runtime.close();
    withdraw?.();
  };
  onTestFinished(stop);
  const alice = runtime.agent("shop", "alice");
  /** Has alice make these calls, and waits until each waits for the person. */
  async function asks(...steps) {
    await alice.send(JSON.stringify({ calls: steps.flatMap(({ calls }) => calls) }));
    return until(async () => {
      const { calls, questions = [] } = await alice.status();
      const ids = [...calls.filter(({ approval }) => approval), ...questions].map(({ id }) => id);
      return ids.length === steps.length && ids;
    });
  }
  const run = (args, options) =>
    safepoint([...(typeof args === "string" ? args.split(" ") : args), ...flags.split(" ")], options);
  const said = async () => (await alice.history()).map(({ text }) => text).join("\n");
  return { runtime, bus, alice, run, asks, ran, said, stop, dir, server };
}

const failure = (code, message) => [{ error: { code, message: expect.stringMatching(message) } }];

describe.for([
  { bus: "on disk", place: onDisk },
  { bus: NATS, place: onNats, skip: !hasNats },
])("$bus", ({ place, skip }) => {
  test("list and status show who needs someone, and approve decides", { skip }, async () => {
    const { runtime, run, asks, ran, said } = await served(place);
    await runtime.agent("shop", "bob\n\x1b[2J").ask("fail");
    const [small, large] = await asks(call("refund", { euros: 5 }), call("refund", { euros: 500 }));
    await expect
      .poll(async () => (await run("list")).stdout)
      .toBe(
        "tool-running  shop alice  (needs: approval)\nidle          shop bob\\n\\u001b[2J  (needs: failed)\n",
      );
    expect((await run("list shop --need Approval --json")).json).toEqual([
      { address: { kind: "shop", name: "alice" }, state: "tool-running", needs: ["approval"] },
    ]);
    expect((await run("list --limit 1 --json")).json).toHaveLength(1);
    expect((await run("status shop alice")).stdout).toMatch(
      new RegExp(`approval +refund {"euros":500}.*\\(${large}\\)`),
    );
    expect(await run("status shop --json")).toMatchObject({ code: 0, json: [{ ok: true, reasons: [] }] });

    expect(await run("approve shop alice --json")).toMatchObject({
      code: 2,
      json: failure("invalid_request", new RegExp(`2 calls wait.*${small}.*${large}`, "s")),
    });
    expect((await run(`approve shop alice ${large} --reason no`)).code).toBe(2);
    expect((await run(`approve shop alice ${small} --by pat --json`)).json).toEqual([
      { callId: small, name: "refund", approved: true },
    ]);
    expect((await run(["approve", "shop", "alice", "--deny", "--reason", "Too much."])).stdout).toMatch(
      /^denied/,
    );
    await expect.poll(said).toMatch(/approved by pat.*Heard: .*Too much\./s);
    expect(ran).toEqual([5]);
    expect((await run(`approve shop alice ${large} --json`)).json).toEqual(
      failure("invalid_request", /No call waits/),
    );
  });

  test("answer takes words, and a secret only from a pipe or without echo", { skip }, async () => {
    const { run, asks, ran, said } = await served(place);
    const [id] = await asks(call("ask_user", { question: "When?" }));
    expect((await run("answer shop alice --json On Friday")).json).toEqual([{ id, answered: true }]);
    await expect.poll(said).toMatch(/Heard: .*On Friday/s);

    await asks(call("ask_user", { question: "The code?", secret: true }));
    const refused = await run("answer shop alice 111222");
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("is a secret") });
    expect((await run("answer shop alice", { keys: "\x03" })).code).toBe(1);
    const typed = await run("answer shop alice", { keys: "333444\r" });
    await expect.poll(() => ran).toEqual(["333444"]);
    await asks(call("ask_user", { question: "Again?", secret: true }));
    await run("answer shop alice", { input: "555666\r\n" });
    await expect.poll(() => ran).toEqual(["333444", "555666"]);
    expect(typed.stderr).toMatch(/The code\?.*secret> \n$/s);
    expect(JSON.stringify([refused, typed, await said()])).not.toMatch(/111222|333444|555666/);
  });

  test("reset and delete ask first, and no command makes an agent of a typo", { skip }, async () => {
    const { runtime, alice, run, said } = await served(place);
    await alice.ask("Hello");
    for (const command of ["status", "approve", "answer", "resume", "reset --yes", "delete --yes"]) {
      expect(await run(`${command} shop Alic --json`)).toMatchObject({
        code: 2,
        json: failure("unknown_agent", /no agent shop Alic\..*: alice\./),
      });
    }
    expect((await run("delete shpo alice --yes --json")).json).toEqual(failure("unknown_kind", /shpo/));
    expect(await runtime.list({ kind: "shop" })).toEqual([alice.address]);
    expect((await run("send shop alcie hi")).stderr).toMatch(/shop alcie does not exist yet.*: alice\./);
    expect((await run("resume shop alice --json")).json).toEqual([
      { address: alice.address, resumed: false },
    ]);

    for (const command of ["reset", "delete"]) {
      expect(await run(`${command} shop alice`)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("--yes"),
      });
      expect((await run(`${command} shop alice --json`, { keys: "\r" })).json).toEqual(
        failure("cancelled", /Nothing/),
      );
    }
    expect(await said()).toBe("Hello\nHeard: Hello");
    expect((await run("reset shop alice", { keys: "Y\r" })).code).toBe(0);
    expect(await said()).toMatch(/was reset/);
    expect((await run("delete shop alice -y --json")).json).toEqual([
      { address: alice.address, deleted: true },
    ]);
    expect(await said()).toBe("");
  });

  test("an export moves through a folder with no server, and back, with its approval", { skip }, async () => {
    const { runtime, alice, run, asks, ran, said } = await served(place);
    await alice.ask(`日本\u2028\x1b[2J${"x".repeat(200_000)}`);
    await asks(call("refund", { euros: 5 }));
    await runtime.agent("shop", "bob").ask("Hi");
    const [dir, other] = [tempDir(), join(tempDir(), "new")];
    const file = join(dir, "alice.jsonl");
    expect(await run(`export shop alic --out ${file}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no agent"),
    });
    expect(readdirSync(dir)).toEqual([]);
    expect((await run(`export shop alice --out ${file} --json`)).json).toEqual([{ file, agents: 1 }]);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect((await run(`export --out ${file}`)).stderr).toMatch(/replaces .*--yes/);
    expect((await run("export shop")).json.filter(({ type }) => type === "agent")).toHaveLength(2);

    expect((await safepoint(`import ${file} --dir ${other}`)).stdout).toBe("Imported 1 agent.\n");
    const { stdout } = await safepoint(`export --dir ${other}`);
    expect(stdout).not.toMatch(/[^\P{Cc}\n]|\u2028/u);
    const before = await said();
    await alice.delete();
    for (const [input, code, message] of [
      [stdout.slice(0, 100_000), "bad_file", /Line \d+ is not JSON/],
      [stdout.slice(stdout.indexOf("\n") + 1).repeat(10), "invalid_request", /Record 1 is not the first/],
      ["", "invalid_request", /no records/],
    ]) {
      expect((await run("import --json", { input })).json).toEqual(failure(code, message));
    }
    const input = `\ufeff${stdout.replaceAll("\n", "\r\n\r\n")}`;
    expect((await run("import --json", { input })).json).toEqual([
      { imported: [alice.address], skipped: [] },
    ]);
    expect((await run("import -", { input })).stdout).toContain("1 agent already there");
    expect(await said()).toBe(before);
    expect((await run("approve shop alice")).code).toBe(0);
    await expect.poll(() => ran).toEqual([5]);
  });

  test("with no worker it reads, says so, and changes nothing", { skip }, async () => {
    const { run, asks, stop } = await served(place);
    await asks(call("refund", { euros: 5 }));
    await stop();
    for (const command of ["approve", "delete --yes"]) {
      expect(await run(`${command} shop alice --json`)).toMatchObject({
        code: 4,
        json: failure("not_running", /tart one/),
      });
    }
    expect((await run("list --need approval --json")).json).toHaveLength(1);
    expect((await run("status shop alice --json")).json).toMatchObject([
      { needs: ["approval"], calls: [{ name: "refund" }] },
    ]);
    expect(await run("status shop --json")).toMatchObject({
      code: 4,
      json: [{ ok: false, reasons: [{ code: expect.stringMatching(/not_running|no_worker/) }] }],
    });
  });
});

test.skipIf(!hasNats)("status reports a NATS that is down as its health", async () => {
  const { flags, server } = await onNats();
  await server.kill();
  expect(await safepoint(`status --json ${flags}`)).toMatchObject({
    code: 4,
    json: [{ ok: false, reasons: [{ code: "bus_unreachable" }] }],
  });
});

test("no command makes a store in a mistyped folder", async () => {
  const dir = join(tempDir(), "typo");
  for (const command of ["list", "status", "export", "status shop alice", "delete shop alice --yes"]) {
    expect((await safepoint(`${command} --dir ${dir}`)).code).toBe(4);
  }
  expect(existsSync(dir)).toBe(false);
});

test("a write that fails leaves the earlier file, and nothing else", async () => {
  const dir = tempDir();
  const file = join(dir, "backup.jsonl");
  writeFileSync(file, "earlier");
  async function* chunks() {
    yield "some";
    throw new Error("The bus has gone.");
  }
  await expect(writeWholeFile(file, chunks())).rejects.toThrow("The bus has gone.");
  expect([readdirSync(dir), readFileSync(file, "utf8")]).toEqual([["backup.jsonl"], "earlier"]);
  expect((await safepoint(`import ${file}x --dir ${dir}/new --json`)).json).toEqual(
    failure("bad_file", /Cannot read/),
  );
});

test("an export that lacks a damaged agent keeps the others, and fails", async () => {
  const dir = tempDir();
  const bus = embeddedBus({ dir });
  const model = { generate: async () => ({ text: "Hi.", calls: [] }) };
  const runtime = await createRuntime({ bus, agents: [{ name: "shop", model }] });
  for (const name of ["alice", "bob"]) await runtime.agent("shop", name).ask("Hello.");
  await runtime.close();
  const db = await sqliteDatabase(join(dir, "store"), { report: console.error });
  const { records } = await db.read({ gt: "journal shop.alice", lt: "journal shop.alice~", limit: 100 });
  await db.write(
    records.map(([key, value]) => ({ key, value: JSON.stringify({ ...JSON.parse(value), data: { v: 2 } }) })),
    { sync: true },
  );
  await db.close();

  const file = join(tempDir(), "backup.jsonl");
  writeFileSync(file, "earlier");
  expect(await safepoint(`export --out ${file} --yes --dir ${dir} --json`)).toMatchObject({
    code: 1,
    json: failure("unreadable_journal", /shop.alice cannot be exported.*the other 1 agent/),
  });
  expect(readFileSync(file, "utf8")).toBe("earlier");
  expect(readFileSync(`${file}.incomplete`, "utf8")).toContain('"name":"bob"');
  expect(await safepoint(`export shop alice --dir ${dir}`)).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("cannot be exported"),
  });
});

test.skipIf(!hasNats)("a message to a kind with no worker is stored, with a warning", async () => {
  const { run, alice, stop } = await served(onNats);
  await alice.ask("Hello.");
  expect(await run("send shop alice Hi")).toMatchObject({ code: 0, stderr: "" });
  await stop();
  expect(await run("send shop alice Hi")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("No worker is serving"),
  });
});

test("an agent that an import has left half written is named as such, and can be deleted", async () => {
  const source = await served(onDisk);
  await source.alice.ask("Hello.");
  const { run, runtime, bus } = await served(onDisk);
  const cut = async (host) => ({
    ...(await bus.connect(host)),
    lastOutput: () => Promise.reject(new Error("Cut.")),
  });
  const importer = await createRuntime({ bus: { connect: cut } });
  onTestFinished(() => importer.close());
  await expect(importer.import(source.alice.export())).rejects.toThrow("Cut.");

  expect((await run("status shop alice --json")).json).toEqual(failure("unreadable_journal", /import/));
  expect((await run("delete shop alice --yes")).code).toBe(0);
  expect((await runtime.agent("shop", "alice").ask("Anew.")).text).toBe("Heard: Anew.");
});

test.skipIf(!hasNats)("an export from a mistyped namespace fails, and keeps the backup", async () => {
  const { flags } = await onNats();
  const file = join(tempDir(), "backup.jsonl");
  writeFileSync(file, "earlier");
  const { code } = await safepoint(`export ${flags} --namespace typo --out ${file} --yes`);
  expect([code, readFileSync(file, "utf8")]).toEqual([2, "earlier"]);
});
