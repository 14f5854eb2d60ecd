// Each fixture is a whole store that a release wrote. Never change one: test/fixtures/write-stores.ts adds the next.
import { cpSync, readFileSync } from "node:fs";
import { createRuntime, defineTool, embeddedBus, natsBus, timerTools } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { NEWEST_FORMAT } from "../../base/format.ts";
import { agentsAt } from "../../plugins/identity/addresses.ts";
import { last } from "../support/family.ts";
import { call, manualTool, peek, start, tap, tempDir, until } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { parentOf, sdk, traceOf } from "../support/telemetry.ts";
import { cast, SPANS, WRITTEN_AT } from "./stored-formats-agents.ts";
import { loadLevel, loadStreams } from "./stored-formats-dumps.ts";
import { HISTORY, historyLine, transcriptEntry, transcriptOf } from "./stored-formats-expected.ts";

const HOUR = 3_600_000;

const fixture = (name) => readFileSync(new URL(`../fixtures/${name}.jsonl`, import.meta.url), "utf8");

async function onDisk(name) {
  const dir = tempDir();
  await loadLevel(dir, fixture(name));
  return embeddedBus({ dir });
}

function inSqlite(name) {
  const dir = tempDir();
  cpSync(new URL(`../fixtures/${name}`, import.meta.url), dir, { recursive: true });
  return embeddedBus({ dir });
}

async function onNats(name) {
  const server = await startNats();
  onTestFinished(() => server.stop());
  await loadStreams(server.url, fixture(name));
  return natsBus({ servers: server.url });
}

/** A runtime that closes with the test. Anything that it logs fails the test. */
async function open(bus, { agents = [], at = WRITTEN_AT } = {}) {
  const logged = [];
  const logger = { error: ({ err }) => logged.push(err) };
  const runtime = await createRuntime({
    agents,
    bus,
    logger,
    clock: manualClock(at),
    limits: { closeMs: 0 },
  });
  onTestFinished(async () => {
    await runtime.close();
    expect(logged).toEqual([]);
  });
  return { runtime, alice: runtime.agent("assistant", "alice") };
}

/** A worker, once it has answered the message that was left unread. */
async function resume(bus, { at, ...scripts }) {
  const { agents, server, requests } = await cast({ researcher: last, ...scripts });
  onTestFinished(async () => {
    await server.close();
    expect(server.rejections).toEqual([]);
  });
  const opened = await open(bus, { agents, at });
  // The id is known by then, so this only waits for the first outcome.
  const outcome = await opened.alice.ask("A repeat.", { id: "unread" });
  return { ...opened, server, requests, outcome };
}

/** Ids of calls are random, so each store has its own. This numbers them in the order of the history. */
async function numbering(agent) {
  const ids = [...new Set((await agent.history()).flatMap(({ callId }) => callId ?? []))];
  return (value) =>
    JSON.parse(
      ids.reduce((text, id, index) => text.replaceAll(id, `call${index + 1}`), JSON.stringify(value)),
    );
}

const stores = Array.from({ length: NEWEST_FORMAT }, (_, index) => index + 1).flatMap((format) => [
  { format, title: `${format} on disk`, skip: false, restore: () => onDisk(`format-${format}-embedded`) },
  { format, title: `${format} ${NATS}`, skip: !hasNats, restore: () => onNats(`format-${format}-nats`) },
]);

stores.push({ format: 1, title: "1 in SQLite", skip: false, restore: () => inSqlite("layout-1-sqlite") });

for (const { format, title, skip, restore } of stores) {
  describe.skipIf(skip)(`a store of format ${title}`, () => {
    test("has its history, files and tasks, and gives the model the whole transcript", async () => {
      const bus = await restore();
      const { runtime, alice } = await open(bus);
      const history = (await numbering(alice))(await alice.history());
      expect(history.map(historyLine)).toEqual(HISTORY);
      expect(new Set(history.map(({ at }) => Date.parse(at)))).toEqual(new Set([WRITTEN_AT]));
      expect((await numbering(alice))(await alice.status())).toMatchObject({
        state: "idle",
        metadata: { plan: "gold" },
        tasks: [
          { id: "call4", state: "completed", agent: { kind: "researcher", name: "alice/call4" } },
          { id: "call5", state: "running", agent: { kind: "researcher", name: "alice/call5" } },
        ],
      });
      expect(await runtime.list({ kind: "assistant" })).toEqual([alice.address]);
      const note = await (await peek(bus)).getBlob("assistant.alice", history[0].event.attachments[0].blob);
      expect(Buffer.from(note).toString()).toBe("Buy milk.");

      const { outcome, requests, server } = await resume(bus, { assistant: [call("list_timers"), "One."] });
      expect(outcome).toMatchObject({ status: "answered", text: "One." });
      const { messages } = requests.at(-1);
      expect((await numbering(alice))(messages).map(transcriptEntry)).toEqual(transcriptOf(format));
      // The server has checked that each is unchanged and in its place.
      const { input } = server.requests.at(-1);
      const reasoning = input.filter(({ type }) => type === "reasoning");
      expect(reasoning).toHaveLength(messages.filter(({ role }) => role === "assistant").length);
      expect(reasoning.flatMap(({ summary }) => summary.map(({ text }) => text))).toEqual([
        "It is a list.",
        "Look again.",
      ]);
      expect(input.filter(({ type, async }) => type === "function_call" && !async)).toEqual([]);

      // Only the snapshot remembers this id.
      expect(await alice.ask("A repeat.", { id: "note" })).toMatchObject({ text: "A fine note." });
    });

    test("goes on with its sub-agents and its traces", async () => {
      const spans = sdk();
      const { runtime, alice } = await resume(await restore(), { assistant: last });
      const turn = await spans.ended("invoke_agent assistant");
      expect([traceOf(turn), parentOf(turn)]).toEqual([SPANS.unread.traceId, SPANS.unread.spanId]);

      const { kind, name } = (await alice.status()).tasks[1].agent;
      const child = runtime.agent(kind, name);
      const { parent, metadata, tasks } = await child.status();
      expect([parent, metadata]).toEqual([alice.address, { plan: "gold" }]);
      await child.send({ task: { id: tasks[0].id, status: "completed" }, content: "They have a room." });
      const next = await spans.ended("invoke_agent assistant", 1);
      expect(traceOf(next)).toBe(SPANS.spawn.traceId);
      await until(async () => (await alice.history()).at(-1).text.includes("They have a room."));
      expect((await alice.status()).tasks[1].state).toBe("completed");

      // Only the snapshot remembers the first child.
      expect(await runtime.list({ kind })).toHaveLength(2);
      await alice.delete();
      expect(await runtime.list({ kind })).toEqual([]);
    });

    test("has its agents found with no worker, although it has no marks", async () => {
      const bus = await restore();
      // It writes entries as that release did.
      const older = tap(bus, ({ append }) => ({ append: ({ overview: _, ...entry }) => append(entry) }));
      const tools = [manualTool("pay", { needsApproval: true })];
      const script = ({ messages }) =>
        last({ messages }) === "Pay." ? call("pay") : Promise.reject(new Error("No."));
      const worker = await start({
        bus: older,
        name: "bob",
        clock: manualClock(WRITTEN_AT),
        tools,
        script,
        errors: [],
      });
      await worker.agent.send("Pay.");
      await Promise.all([
        worker.news.next("approval"),
        worker.runtime.agent("assistant", "alice").ask("Hi."),
      ]);
      await worker.runtime.close();

      const { runtime } = await open(bus);
      const found = async (options) =>
        (await runtime.find(options)).agents.map(({ address }) => address.name);
      expect(await found({ kind: "researcher", state: "idle" })).toHaveLength(2);
      expect(await found({ need: "approval" })).toEqual(["bob"]);
      expect(await found({ need: "failed" })).toEqual(["alice"]);
      expect(await found({ state: "tool-running" })).toEqual(["bob"]);
      const { catalog } = await peek(bus);
      expect(await catalog.isComplete("assistant")).toBe(true);

      const { agent } = await start({ bus, name: "bob", clock: manualClock(WRITTEN_AT), tools, errors: [] });
      await agent.reset();
      expect((await catalog.keys("approval", { prefix: "assistant." }).next()).done).toBe(true);
    });

    test("fires its timer, and gives up its mail address for a new one", async () => {
      const bus = await restore();
      const store = await peek(bus);
      expect(await agentsAt(store, "ada@example.com")).toEqual(["assistant.alice"]);
      // JetStream waits in real time, so the worker starts when the timer is due.
      const { alice } = await resume(bus, {
        assistant: last,
        at: WRITTEN_AT + HOUR,
        email: "ada@example.org",
      });
      const fired = await until(async () => (await alice.history()).find(({ event }) => event?.timer));
      expect((await numbering(alice))(fired)).toMatchObject({
        text: "Pack.",
        event: { type: "timer.trigger", timer: "call3", context: { due: "2030-01-01T02:00:00+01:00" } },
      });
      // Its model repeats what it reads.
      await until(async () => {
        const { role, text } = (await alice.history()).at(-1);
        return role === "assistant" && text.includes("Pack.");
      });
      await until(async () => (await agentsAt(store, "ada@example.com")).length === 0);
      await until(async () => (await agentsAt(store, "ada@example.org")).length === 1);
    });
  });
}

test("the first store of format 1 opens with its history, file, timer and task", async () => {
  const clock = manualClock();
  const dial = defineTool({
    name: "dial",
    description: "Calls.",
    background: true,
    run: (_, { defer }) => defer(),
  });
  const tools = [dial, ...timerTools()];
  const { agent, news, transcript, bus } = await start({
    bus: await onDisk("format-1"),
    clock,
    tools,
    script: last,
  });
  const history = await agent.history();
  const replies = history.filter(({ role, text }) => role === "assistant" && text).map(({ text }) => text);
  expect(replies).toEqual(["A fine note.", "The timer is set.", "It is ringing."]);

  const [task] = (await agent.status()).tasks;
  const { text } = await agent.ask({ task: { id: task.id, status: "completed" }, content: "They said yes." });
  expect(text).toContain("They said yes.");
  expect(transcript()[0].text).toContain("Read this.");

  const store = await bus.connect({ clock, report: (error) => expect.unreachable(error) });
  const bytes = await store.getBlob("assistant.alice", history[0].event.attachments[0].blob);
  await store.close();
  expect(Buffer.from(bytes).toString()).toBe("Buy milk.");

  await clock.advance(3_600_000);
  await until(() => news.of("reply").some(({ text }) => text.includes("Stretch.")));
});
