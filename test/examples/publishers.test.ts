import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { connect } from "nats";
import { createRuntime, natsBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import shop from "../../examples/publishers/shop.ts";
import { go } from "../support/go.ts";
import { until } from "../support/harness.ts";
import { freePort, hasNats, NATS, startNats } from "../support/nats-server.ts";
import { pythonFor } from "../support/python.ts";

const python = pythonFor("publishers");
const GO_DIR = "examples/publishers/go";

const blockInGuide = (language) =>
  readFileSync("docs/guides/nats-publishers.md", "utf8").split(`\`\`\`${language}\n`)[1].split("```")[0];

function launch([program, ...args], env = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env } });
  const result = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    child[name].setEncoding("utf8").on("data", (text) => (result[name] += text));
  return { child, ended: once(child, "close").then(([code]) => ({ code, ...result })) };
}

const QUIET = { code: 0, stdout: "", stderr: "" };
const printed = (line) => ({ ...QUIET, stdout: `${line}\n` });
/** Its last line explains the failure, and there is no stack trace. */
const failed = (pattern) => ({
  code: 1,
  stdout: "",
  stderr: expect.stringMatching(new RegExp(`^(?![^]*(Traceback|goroutine))[^]*(${pattern}).*\\n$`, "i")),
});

const LANGUAGES = [
  {
    ...python,
    build: async () => [python.program(), "examples/publishers/python/main.py"],
    linters: () => [
      [python.program("ruff"), "check", "--quiet", "--no-cache", "examples"],
      [python.program("ruff"), "format", "--quiet", "--no-cache", "--diff", "examples"],
    ],
  },
  {
    ...go,
    async build(dir) {
      const built = join(dir, "publisher");
      const { code, stderr } = await launch([go.program(), "build", "-C", GO_DIR, "-o", built], go.env).ended;
      if (code !== 0) throw new Error(stderr);
      return [built];
    },
    linters: () => [
      [go.program(), "vet", "-C", GO_DIR],
      [go.gofmt(), "-d", GO_DIR],
    ],
  },
];

for (const language of LANGUAGES) {
  describe.skipIf(!hasNats || !language.available)(`the publisher ${language.title}, ${NATS}`, () => {
    let command;
    let shared;
    beforeAll(async () => {
      const dir = mkdtempSync(join(tmpdir(), "safepoint-publisher-"));
      command = await language.build(dir);
      shared = await startNats();
      return async () => {
        await shared.stop();
        rmSync(dir, { recursive: true });
      };
    }, 300_000);

    /** A worker for the kind `shop`, and the publisher's commands for it. */
    async function setUp({ server = shared, definition = shop, url = server.url, bus = {} } = {}) {
      const namespace = server === shared ? randomUUID() : undefined;
      async function startWorker() {
        const runtime = await createRuntime({
          agents: [definition],
          bus: natsBus({ servers: server.url, namespace, ...bus }),
          limits: { closeMs: 0 },
          logger: { error() {} },
        });
        onTestFinished(() => runtime.close());
        return runtime;
      }
      function begin(...args) {
        const options = namespace ? ["--namespace", namespace] : [];
        const running = launch([...command, ...options, ...args], { NATS_URL: url });
        onTestFinished(() => void running.child.kill("SIGKILL"));
        return running;
      }
      function follow({ name = "alice", after = 0 } = {}) {
        const { child, ended } = begin("follow", "shop", name, String(after));
        const follower = {
          outputs: [],
          position: after,
          next: (type, id = undefined) =>
            until(() => follower.outputs.find((output) => output.type === type && (!id || output.id === id))),
          kill: () => child.kill("SIGKILL") && ended,
        };
        createInterface(child.stdout).on("line", (line) => {
          const space = line.indexOf(" ");
          follower.outputs.push(JSON.parse(line.slice(space)));
          follower.position = Number(line.slice(0, space));
        });
        return follower;
      }
      return { worker: await startWorker(), startWorker, follow, run: (...args) => begin(...args).ended };
    }

    /** What the library reads, up to the end of an event. */
    async function stored(worker, lastId) {
      const outputs = [];
      for await (const news of worker.agent("shop", "alice").outputs({ after: 0 })) {
        if ("seq" in news) outputs.push(news);
        if (news.type === "settled" && news.id === lastId) break;
      }
      return outputs;
    }

    test("passes its linters", { timeout: 300_000 }, async () => {
      for (const linter of language.linters())
        expect(await launch(linter, language.env).ended).toEqual(QUIET);
    });

    test("sends an event once, and gets its answer by asking with the same id", async () => {
      const { run, worker } = await setUp();
      const { stdout } = await run("send", "shop", "alice", "First.");
      const id = stdout.trim();
      expect(await run("--id", id, "ask", "shop", "alice", "Again.")).toEqual(printed("I read: First."));
      expect((await worker.agent("shop", "alice").history()).map(({ text }) => text)).toEqual([
        "First.",
        "I read: First.",
      ]);
    });

    test("sends any text as it is, also one that looks like an envelope", async () => {
      const { run } = await setUp();
      const text = '{"strategy": "cancel"} Grüße, 你好 <&> 🎉\nbye';
      expect(await run("ask", "shop", "alice", text)).toEqual(printed(`I read: ${text}`));
    });

    test("marks a stranger's text with its source", async () => {
      const { run, worker } = await setUp();
      expect(await run("--id", "e", "--source", "webhook", "send", "shop", "alice", "Stop")).toEqual(
        printed("e"),
      );
      const [input] = await stored(worker, "e");
      expect(input.event).toMatchObject({ type: "external.trigger", source: { type: "webhook" } });
    });

    test("spells a name as the library does", async () => {
      const { run, worker, follow } = await setUp();
      const name = "pat@example.com 100%*>\t\n\x1f\x7f\x85\xa0\u1680\u180e\u200b\u2028\u3000\ufeff/Zoë🎉";
      const follower = follow({ name });
      expect(await run("ask", "shop", name, "Hi.")).toEqual(printed("I read: Hi."));
      expect(await worker.agent("shop", name).history()).toHaveLength(2);
      expect(await follower.next("reply")).toMatchObject({ text: "I read: Hi." });
    });

    test("halts a running tool, and whoever asked is told", async () => {
      const { run, follow } = await setUp();
      const follower = follow();
      const asking = run("ask", "shop", "alice", "Do a stocktake.");
      await follower.next("tool");
      expect(await run("halt", "shop", "alice")).toEqual(QUIET);
      expect(await asking).toEqual(failed("settled as interrupted"));
      expect((await follower.next("stopped")).confirmed).toHaveLength(1);
    });

    test.for([
      ["approve", /Refunded/],
      ["deny", /not allowed/],
    ])("can %s a call, once", async ([verb, answer]) => {
      const { run, follow } = await setUp();
      const asking = run("ask", "shop", "alice", "I want a refund.");
      const { callId } = await follow().next("approval");
      expect(await run(verb, "shop", "alice", callId)).toEqual(QUIET);
      expect((await asking).stdout).toMatch(answer);
      expect(await run(verb, "shop", "alice", callId)).toEqual(failed("not waiting for approval"));
    });

    test("says why an event was rejected, or is too large to send", async () => {
      const { run } = await setUp({ server: await ownServer({ config: "max_payload: 64KB" }) });
      expect(await run("ask", "shop", "alice", " ")).toEqual(failed("rejected. The event is empty"));
      expect(await run("send", "shop", "alice", "x".repeat(70_000))).toEqual(failed("maximum payload"));
    });

    test("passes on JetStream's refusal to store an event", async () => {
      const { run, worker } = await setUp({ bus: { maxBytes: 100_000 } });
      await worker.close();
      const send = () => run("send", "shop", "alice", "x".repeat(60_000));
      expect(await send()).toMatchObject({ code: 0 });
      expect(await send()).toEqual(failed("maximum bytes exceeded"));
    });

    test("names a bad address, an unknown kind and a missing server", async () => {
      const { run } = await setUp();
      expect(await run("send", "sh.op", "alice", "Hi.")).toEqual(failed("a kind is 1 to 64"));
      expect(await run("send", "shop", ".".repeat(171), "Hi.")).toEqual(failed("512 bytes"));
      for (const verb of ["send", "follow"])
        expect(await run(verb, "shpo", "alice", "0")).toEqual(failed('ever served the kind "shpo"'));
      const nowhere = `127.0.0.1:${await freePort()}`;
      expect(await run("--server", nowhere, "halt", "shop", "alice")).toEqual(failed("no servers available"));
    });

    test("gives the id to repeat if no answer comes in time", async () => {
      const { run } = await setUp();
      const args = ["--id", "slow", "--timeout", "0.05", "ask", "shop", "alice", "Do a stocktake."];
      expect(await run(...args)).toEqual(failed("repeat it with the id slow"));
    });

    test("follows an output that takes several messages, which ask cannot return", async () => {
      const text = "Größe 🎉 ".repeat(12_000);
      const server = await ownServer({ config: "max_payload: 64KB" });
      const { run, follow } = await setUp({ server, definition: { ...shop, model: scriptedModel([text]) } });
      expect(await run("--id", "big", "ask", "shop", "alice", "Hi.")).toEqual(failed("does not fit"));
      const follower = follow();
      expect((await follower.next("settled")).text).toBe(text);
      expect(await follower.next("reply")).toMatchObject({ text, answers: ["big"] });
    });

    test("resumes after the follower is killed, with nothing lost or repeated", async () => {
      const { worker, follow } = await setUp();
      const [alice, bob] = [worker.agent("shop", "alice"), worker.agent("shop", "bob")];
      await bob.ask("Another agent's outputs lie between them.");
      const first = follow();
      await alice.send("One.");
      await first.next("input");
      await first.kill();
      await Promise.all([alice.ask("Two."), bob.ask("And here.")]);
      const second = follow({ after: first.position });
      await alice.send("Three.", { id: "three" });
      await second.next("settled", "three");
      expect([...first.outputs, ...second.outputs]).toEqual(await stored(worker, "three"));
    });

    test("keeps its position through a delete, after which seq starts again", async () => {
      const { worker, follow } = await setUp();
      const alice = worker.agent("shop", "alice");
      const first = follow();
      await alice.send("One.");
      await first.next("settled");
      await first.kill();
      await alice.delete();
      await alice.send("Two.", { id: "two" });
      const second = follow({ after: first.position });
      await second.next("settled", "two");
      expect(second.outputs).toEqual(await stored(worker, "two"));
    });

    test("follows across a restart of the worker, and can send but not ask meanwhile", async () => {
      const { run, worker, startWorker, follow } = await setUp();
      const follower = follow();
      await run("--id", "refund", "send", "shop", "alice", "I want a refund.");
      const { callId } = await follower.next("approval");
      await worker.close();
      expect(await run("ask", "shop", "alice", "Hi.")).toEqual(failed("no worker is running"));
      expect(await run("--id", "late", "send", "shop", "alice", "Hello?")).toEqual(printed("late"));
      const next = await startWorker();
      await follower.next("settled", "late");
      expect(await run("approve", "shop", "alice", callId)).toEqual(QUIET);
      await follower.next("settled", "refund");
      expect(follower.outputs).toEqual(await stored(next, "refund"));
    });

    test("follows across a restart of the server, also if it has just resumed", async () => {
      const server = await ownServer({ current: true });
      const { worker, follow } = await setUp({ server });
      const alice = worker.agent("shop", "alice");
      const steady = follow();
      await alice.send("One.");
      await steady.next("settled");
      const before = [...steady.outputs];
      const resumed = follow({ after: steady.position });
      await until(async () => (await consumersOn(server)) === 2);
      await server.kill();
      await server.start();
      await until(() => alice.send("Two.", { id: "two" }).catch(() => false));
      await Promise.all([steady.next("settled", "two"), resumed.next("settled", "two")]);
      const all = await stored(worker, "two");
      expect(steady.outputs).toEqual(all);
      expect([...before, ...resumed.outputs]).toEqual(all);
    });

    test("needs only the documented permissions to follow", async () => {
      const publish = blockInGuide("text").trim().split("\n");
      const users = [
        { user: "worker", password: "w" },
        { user: "follower", password: "f", permissions: { publish, subscribe: ["_INBOX.>"] } },
      ];
      const server = await ownServer({ config: `authorization: ${JSON.stringify({ users }, null, 1)}` });
      const text = "x".repeat(1_500_000);
      const { worker, follow } = await setUp({
        server,
        definition: { ...shop, model: scriptedModel([text]) },
        url: `nats://follower:f@${server.url}`,
        bus: { user: "worker", pass: "w" },
      });
      await worker.agent("shop", "alice").send("Hi.");
      expect((await follow().next("settled")).text).toBe(text);
    });
  });
}

describe.skipIf(!hasNats || !python.available)(`the guide's program ${python.title}, ${NATS}`, () => {
  test("gets a refund approved", async () => {
    const server = await ownServer();
    const runtime = await createRuntime({ agents: [shop], bus: natsBus({ servers: server.url }) });
    onTestFinished(() => runtime.close());
    const env = { NATS_URL: server.url, PYTHONPATH: "examples/publishers/python" };
    const { child, ended } = launch([python.program(), "-c", blockInGuide("python")], env);
    onTestFinished(() => void child.kill("SIGKILL"));
    expect(await ended).toEqual(printed("I read: Refunded."));
  });
});

async function ownServer(options = {}) {
  const server = await startNats(options);
  onTestFinished(() => server.stop());
  return server;
}

async function consumersOn(server) {
  const nats = await connect({ servers: server.url });
  try {
    const { streams } = await nats.jetstreamManager();
    return (await streams.info("SAFEPOINT_OUTPUTS_shop")).state.consumer_count;
  } finally {
    await nats.close();
  }
}
