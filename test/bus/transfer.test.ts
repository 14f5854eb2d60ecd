import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRuntime, embeddedBus, memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { agentsAt } from "../../plugins/identity/index.ts";
import { subscribersTo } from "../../plugins/subscriptions/index.ts";
import { describeBuses, describeNats } from "../support/buses.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import {
  call,
  deferred,
  manualStep,
  manualTool,
  peek,
  start,
  tap,
  tempDir,
  until,
} from "../support/harness.ts";
import { all, HOUR, live, notes, START, worker } from "../support/transfer.ts";
import { loadLevel } from "./stored-formats-dumps.ts";

const ALICE = { kind: "assistant", name: "alice" };
const fixture = (name) => readFileSync(new URL(`../fixtures/${name}.jsonl`, import.meta.url), "utf8");
/** Never change it: test/fixtures/write-export.ts adds the next. */
const LINES = fixture("format-2-export").trim().split("\n");
const RECORDS = LINES.map((line) => JSON.parse(line));
const onDisk = () => embeddedBus({ dir: tempDir() });
const refusal = (message, code = "invalid_request") => ({ code, message: expect.stringMatching(message) });

async function client(bus) {
  const runtime = await createRuntime({ bus, clock: manualClock(START) });
  onTestFinished(() => runtime.close());
  return runtime;
}

async function serve(bus, { mayLog, ...options } = {}) {
  const served = await worker(bus, options);
  onTestFinished(async () => {
    await served.runtime.close();
    if (!mayLog) expect(served.logged).toEqual([]);
  });
  return served;
}

const outputsOf = async (bus, agent = "assistant.alice") =>
  (await peek(bus)).outputs(agent, { after: 0, limit: 5000 });
const replies = async (agent, text) =>
  (await agent.history()).filter((message) => message.role === "assistant" && message.text?.includes(text));

/** Checks that the agent of `live`, with its unread event, goes on from where it was, and does each thing once. */
async function goesOn(bus, { alice, clock, paid, model }) {
  const unread = await alice.ask("A repeat.", { id: "unread" });
  expect(unread.text).toContain("Are you there?");
  expect(model.requests[0].messages[0].text).toContain("Hello.");
  expect((await alice.ask("A repeat.", { id: "first" })).text).toContain("Hello.");
  expect(await alice.send("A repeat.", { id: "first" })).toEqual({ id: "first", repeat: true });
  expect(await alice.query(notes, "all")).toEqual(["Likes tea."]);
  const [file] = (await alice.history())[0].event.attachments;
  expect(Buffer.from(await alice.open(file)).toString()).toBe("Buy milk.");

  const { calls, metadata } = await alice.status();
  expect(metadata).toEqual({ plan: "gold" });
  await alice.approve({ callId: calls[0].id, approved: true });
  await until(async () => (await replies(alice, "Payment 1.")).length > 0);
  await clock.advance(HOUR);
  const fired = async () => (await outputsOf(bus)).filter(({ event }) => event?.type === "timer.trigger");
  await alice.ask("A repeat.", { id: (await until(async () => (await fired())[0])).id });
  await alice.ask("Bye.");
  expect(paid).toEqual(["researcher"]);
  expect(await fired()).toHaveLength(1);
  const outputs = await outputsOf(bus);
  expect(outputs.map(({ seq }) => seq)).toEqual(outputs.map((_, index) => outputs[0].seq + index));
  const settled = outputs.filter(({ type }) => type === "settled").map(({ id }) => id);
  expect(settled).toEqual([...new Set(settled)]);
}

/** A bus whose importer dies before its write number `count`. */
function cutAt(bus, count) {
  const cut = { writes: 0 };
  const counted =
    (write) =>
    (...given) =>
      ++cut.writes >= count ? Promise.reject(new Error("cut")) : write(...given);
  const connect = async (host) => {
    const real = await bus.connect(host);
    const wrap = (lease) => ({
      load: () => lease.load(),
      release: () => lease.release(),
      append: counted((entry) => lease.append(entry)),
      emit: async (outputs) => {
        await counted(() => lease.emit(outputs.slice(0, 3)))();
        await counted(() => lease.emit(outputs.slice(3)))();
      },
    });
    return {
      ...real,
      publish: counted(real.publish),
      putBlob: counted(real.putBlob),
      claim: (agent, own) => real.claim(agent, (lease) => own(wrap(lease))),
    };
  };
  return Object.assign(cut, { connect });
}

/** A bus that runs `hook` before each call of one method. */
const before = (bus, method, hook) => ({
  async connect(host) {
    const real = await bus.connect(host);
    return { ...real, [method]: async (...given) => (await hook(...given)) ?? real[method](...given) };
  },
});

describeBuses("export and import", (newBus) => {
  test("a stored export is imported with no worker, can be read at once, and goes on when one starts", async () => {
    const bus = newBus();
    const runtime = await client(bus);
    const { imported, skipped } = await runtime.import(LINES);
    expect(imported).toEqual([ALICE, { kind: "researcher", name: expect.stringMatching(/^alice\//) }]);
    expect(skipped).toEqual([]);
    const exported = RECORDS.filter(({ type }) => type === "output").map(({ output }) => output);
    expect([...(await outputsOf(bus)), ...(await outputsOf(bus, `researcher.${imported[1].name}`))]).toEqual(
      exported,
    );
    expect(await runtime.list({ kind: "assistant" })).toEqual([ALICE]);
    expect((await runtime.find({ kind: "assistant", need: "approval" })).agents).toHaveLength(1);
    const host = await peek(bus);
    expect(await agentsAt(host, "ada@example.com")).toEqual(["assistant.alice"]);
    expect(await subscribersTo(host, "news", {})).toEqual(["assistant.alice"]);
    const unread = RECORDS.find(({ type }) => type === "unread").message;
    expect((await host.messages("assistant.alice", 0))[0].sentAt).toBe(unread.sentAt);
    await goesOn(bus, await serve(bus));
  });

  test("a move through this bus to a running worker keeps everything, and a second import changes nothing", async () => {
    const [through, bus] = [await client(newBus()), newBus()];
    await through.import(RECORDS);
    const records = await all(through.agent("assistant", "alice").export());
    const target = await serve(bus);
    const [first, second] = await Promise.all([
      target.runtime.import(records),
      target.runtime.import(records),
    ]);
    expect(second).toEqual({ imported: [], skipped: first.imported });
    await goesOn(bus, target);
    const history = await target.alice.history();
    expect(await target.runtime.import(records)).toEqual(second);
    expect(await target.alice.history()).toEqual(history);
  });

  test("an export changes nothing, is the same each time, and its source takes it as its own", async () => {
    const bus = newBus();
    const source = await serve(bus);
    const store = await peek(bus);
    await live(source.alice, until);
    await source.runtime.close();
    const runtime = await client(bus);
    const stored = () =>
      Promise.all([store.journalAfter("assistant.alice", 0), store.messages("assistant.alice", 0)]);
    const was = await stored();
    const records = await all(runtime.export());
    expect(JSON.parse(JSON.stringify(records))).toStrictEqual(records);
    expect(await all(runtime.agent("assistant", "alice").export())).toEqual(records);
    expect((await runtime.import(records)).imported).toEqual([]);
    expect(await stored()).toEqual(was);
  });

  test("a different agent is not overwritten, and after its delete the outputs go on from its last", async () => {
    const bus = newBus();
    const target = await serve(bus);
    await target.alice.ask("I was here first.");
    await expect(target.runtime.import(RECORDS)).rejects.toMatchObject(
      refusal(/assistant.alice exists.*delete\(\)/),
    );
    expect(await target.runtime.list({ kind: "researcher" })).toEqual([]);
    await target.alice.delete();
    const { seq } = (await outputsOf(bus)).at(-1);
    await target.runtime.import(RECORDS);
    expect((await target.alice.history())[0].id).toBe(seq + 1);
    target.model.requests.shift();
    await goesOn(bus, target);
  });

  test("an event with no id is not taken for the repeat of one that had its place on the old bus", async () => {
    const [from, to] = [newBus(), newBus()];
    const plain = async (bus, text) =>
      (await peek(bus)).publish("assistant.alice", { lane: "input", body: Buffer.from(text) });
    const source = await serve(from);
    for (const text of ["a", "b", "c", "d"]) await plain(from, text);
    await source.alice.ask("Done?");
    const target = await serve(to);
    await target.runtime.import(source.alice.export());
    const seq = await plain(to, "New.");
    expect(seq).toBeLessThan(5);
    expect((await target.alice.ask("A repeat.", { id: `inbox:${seq}` })).text).toContain("New.");
  });

  test("a large file goes in parts, and a large output is not exported twice", async () => {
    const data = randomBytes(3_300_000);
    const long = "word ".repeat(230_000);
    const source = await start({ bus: newBus(), script: [long] });
    await source.agent.ask({ content: "Here.", attachments: [{ mediaType: "application/zip", data }] });
    const records = await all(source.agent.export());
    const parts = records.filter(({ type }) => type === "file");
    expect(new Set(parts.map(({ blob }) => blob)).size).toBe(1);
    expect(Math.max(...parts.map(({ base64 }) => base64.length))).toBeLessThan(1 << 20);
    const target = await client(newBus());
    await target.import(records);
    const copy = target.agent("assistant", "alice");
    expect(data.equals(await copy.open(parts[0]))).toBe(true);
    expect((await copy.history())[1].text === long).toBe(true);
  });

  test("a backup has an agent whose first event no worker has read", async () => {
    const bus = newBus();
    const source = await serve(bus);
    const runtime = await client(bus);
    await source.runtime.close();
    await runtime.agent("assistant", "bob").send({ id: "early", content: "Anyone?" });
    const target = await serve(memoryBus());
    await target.runtime.import(runtime.export({ kind: "assistant" }));
    expect((await target.runtime.agent("assistant", "bob").ask("Again.", { id: "early" })).text).toContain(
      "Anyone?",
    );
  });
});

/** Each write of the import is the cut of one attempt, and the attempts add up. */
async function survivesCuts(bus, cuts) {
  for (const count of cuts)
    await expect((await client(cutAt(bus, count))).import(RECORDS)).rejects.toThrow("cut");
  const runtime = await client(bus);
  expect((await runtime.import(RECORDS)).imported[0]).toEqual(ALICE);
  await goesOn(bus, await serve(bus));
}

describeNats("a move", ({ bus }) => {
  test("from disk to NATS and on to memory keeps everything", async () => {
    const [disk, nats, memory] = [await client(onDisk()), await client(bus()), memoryBus()];
    await disk.import(RECORDS);
    await nats.import(disk.export());
    await (await client(memory)).import(nats.export());
    await goesOn(memory, await serve(memory));
  });

  test("to NATS that is cut again and again ends whole", () => survivesCuts(bus(), [2, 5, 7, 9, 9, 9]));
});

describe("an import that is cut", () => {
  test("at any write ends whole when it is run again", async () => {
    const whole = cutAt(memoryBus(), Number.POSITIVE_INFINITY);
    await (await client(whole)).import(RECORDS);
    expect(whole.writes).toBe(12);
    for (let count = 1; count <= whole.writes; count++) await survivesCuts(memoryBus(), [count]);
  });

  test("leaves an agent that is not listed and does not run, and whose events wait for the rest", async () => {
    const bus = memoryBus();
    const target = await serve(bus, { mayLog: true });
    await expect((await client(cutAt(bus, 8))).import(RECORDS)).rejects.toThrow("cut");
    await target.alice.send({ id: "meanwhile", content: "Still there?" });
    await until(() => target.logged.some(({ message }) => /import has not ended/.test(message)));
    await expect(target.alice.status()).rejects.toMatchObject(refusal(/run it again/, "unreadable_journal"));
    await expect(all(target.alice.export())).rejects.toThrow(/import has not ended/);
    expect(await target.runtime.list({ kind: "assistant" })).toEqual([]);
    expect(target.model.requests).toEqual([]);
    await target.runtime.import(RECORDS);
    expect((await target.alice.ask("A repeat.", { id: "meanwhile" })).text).toContain("Still there?");
  });

  test("can be deleted, and blocks another export of the agent until then", async () => {
    const bus = memoryBus();
    const other = await serve(memoryBus());
    await other.alice.ask("Another.");
    await expect((await client(cutAt(bus, 6))).import(RECORDS)).rejects.toThrow("cut");
    const target = await serve(bus, { mayLog: true });
    await expect(target.runtime.import(other.alice.export())).rejects.toThrow(
      /half imported from another export/,
    );
    await target.alice.delete();
    expect(await (await peek(bus)).blobs("assistant.alice")).toEqual([]);
    expect((await target.runtime.import(RECORDS)).imported).toHaveLength(2);
  });
});

describe("a bad export", () => {
  const edited = LINES.map((line) => line.replace("Likes tea.", "Likes gin."));
  const failing = async function* () {
    yield* RECORDS.slice(0, -3);
    throw new Error("The download failed.");
  };
  test.each([
    ["that lacks its last record", RECORDS.slice(0, -1), /cut short after record/],
    ["that ends within a line", [...LINES.slice(0, 9), LINES[9].slice(0, 30)], /Record 10 is cut short/],
    ["that lacks its first record", RECORDS.slice(1), /Record 1 is not the first/],
    ["that lacks a record", RECORDS.toSpliced(20, 1), /Record 21 .* missing or out of order/],
    ["with a record twice", RECORDS.toSpliced(20, 0, RECORDS[20]), /Record 22 /],
    ["out of order", RECORDS.toSpliced(5, 2, RECORDS[6], RECORDS[5]), /Record 6 .* out of order/],
    ["that was edited", edited, /Record 2 has been changed/],
    [
      "that is cut and followed by another",
      [...RECORDS.slice(0, 9), ...RECORDS],
      /the one before it is cut short/,
    ],
    ["of a later format", RECORDS.map((record) => ({ ...record, v: 3 })), /format 3.*Upgrade/],
    ["that is empty", [], /no records/],
    ["of something else", [{ role: "user" }, null], /Record 1 .* not a record/],
    ["that is no iterable", "backup.jsonl", /Expected an iterable/],
  ])("%s is refused, and nothing is stored", async (_, records, message) => {
    const bus = memoryBus();
    await expect((await client(bus)).import(records)).rejects.toMatchObject(refusal(message));
    expect(await (await peek(bus)).kinds()).toEqual([]);
  });

  test("whose source fails passes that on, and stores nothing", async () => {
    const bus = memoryBus();
    await expect((await client(bus)).import(failing())).rejects.toThrow("The download failed.");
    expect(await (await peek(bus)).kinds()).toEqual([]);
  });

  test("is not one whose keys have been sorted, or that has blank lines", async () => {
    const reversed = (_, value) =>
      value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;
    const lines = RECORDS.flatMap((record) => [`${JSON.stringify(record, reversed)}\r`, ""]);
    expect((await (await client(memoryBus())).import(lines)).imported).toHaveLength(2);
  });
});

describe("an export", () => {
  async function three(bus = memoryBus()) {
    const source = await serve(bus, { mayLog: true });
    const agents = ["a", "b", "c"].map((name) => source.runtime.agent("assistant", name));
    for (const agent of agents) await agent.ask("Hello.");
    return { ...source, agents };
  }
  const names = async (runtime) => (await runtime.list({ kind: "assistant" })).map(({ name }) => name);

  test("can be joined to others, and one conflict does not stop the rest", async () => {
    const { agents } = await three();
    const records = (await Promise.all(agents.map((agent) => all(agent.export())))).flat();
    const { runtime } = await serve(memoryBus());
    await runtime.agent("assistant", "b").ask("Mine.");
    await expect(runtime.import(records)).rejects.toThrow(/assistant.b exists.*2 other agents were imported/);
    expect(await names(runtime)).toEqual(["a", "b", "c"]);
  });

  test("of an agent that does not exist, or has been deleted, is empty", async () => {
    const { runtime, agents } = await three();
    await agents[0].delete();
    for (const agent of [agents[0], runtime.agent("assistant", "nobody")])
      expect((await all(agent.export())).map(({ type }) => type)).toEqual(["begin", "end"]);
    await expect(all(runtime.export({ kind: "nope" }))).rejects.toMatchObject({ code: "unknown_kind" });
    await expect(all(runtime.export({ kinds: [] }))).rejects.toMatchObject({ code: "invalid_request" });
  });

  test("does not bring back an agent that is deleted while it is read", async () => {
    const bus = memoryBus();
    const { agents } = await three(bus);
    const reader = before(bus, "outputs", (agent) =>
      agent === "assistant.b" ? agents[1].delete() : undefined,
    );
    const target = await client(memoryBus());
    await target.import((await client(reader)).export());
    expect(await names(target)).toEqual(["a", "c"]);
  });

  test("names a damaged agent, once it has given the others", async () => {
    const bus = memoryBus();
    await three(bus);
    const damage = { entries: [{ cursor: 0, listed: true, data: { v: 2 } }], position: 1 };
    const reader = before(bus, "journalAfter", (agent) => (agent === "assistant.a" ? damage : undefined));
    const records = [];
    const read = async () => {
      for await (const record of (await client(reader)).export()) records.push(record);
    };
    await expect(read()).rejects.toMatchObject(
      refusal(/assistant.a cannot be exported.*reset/, "unreadable_journal"),
    );
    const target = await client(memoryBus());
    await expect(target.import(records)).rejects.toThrow("lacks 1 agents");
    expect(await names(target)).toEqual(["b", "c"]);
  });

  test("of an agent at work resumes as after a handover", async () => {
    const send = manualTool("send");
    const source = await start({ script: [call("send")], tools: [send], router: false });
    await source.agent.send({ id: "job", content: "Send it." });
    await send.started();
    const target = await start({ script: ["It may have gone."], tools: [send], limits: { recoveries: 0 } });
    await target.runtime.import(source.agent.export());
    expect(await target.agent.ask("Again.", { id: "job" })).toMatchObject({ text: "It may have gone." });
    expect(target.transcript().at(-1).text).toMatch(/unknown/i);
    expect(send.runs).toHaveLength(1);
    expect(send.runs[0].signal.aborted).toBe(false);
  });

  test("has a report that a child makes after its parent was read", async () => {
    const step = manualStep();
    const lead = { script: bySteps(spawn("helper"), "Started.", "Got it."), subagents: ["helper"] };
    const source = await family({ lead, helper: { script: [step] } });
    await source.root.ask("Go.");
    await step.asked;
    const child = await source.childOf(source.root);
    const reader = before(source.bus, "journalAfter", async (agent) => {
      if (!agent.startsWith("helper.")) return;
      step.answer("Found.");
      await source.news.next("reply", { text: "Got it." });
      await until(async () => (await child.status()).state === "idle");
    });
    const target = await family({ lead, helper: { script: [] } });
    await target.runtime.import((await client(reader)).agent("lead", "root").export());
    await until(async () => (await target.states())[0] === "completed");
  });

  test("has the outputs that the journal holds and the bus has yet to store", async () => {
    const bus = memoryBus();
    const held = deferred();
    let isHeld = false;
    const slow = tap(bus, (lease) => ({
      async emit(updates) {
        isHeld ||= updates.some(({ type }) => type === "reply");
        if (isHeld) await held.promise;
        await lease.emit(updates);
      },
    }));
    const source = await start({ bus: slow, script: ["Hi."] });
    await source.agent.send("Hello.");
    await until(() => isHeld);
    const target = await client(memoryBus());
    await target.import(source.agent.export());
    held.resolve();
    expect((await target.agent("assistant", "alice").history()).at(-1).text).toBe("Hi.");
  });

  test("keeps an open question, which can then be answered", async () => {
    const script = bySteps(call("ask_user", { question: "Which day?" }), "Asked.", last);
    const definition = { script, messaging: { transports: [], person: () => ({ addresses: {} }) } };
    const [source, target] = [await start(definition), await start(definition)];
    await source.agent.ask("Go.");
    await target.runtime.import(source.agent.export());
    const [{ id }] = await target.agent.inbox();
    await target.agent.answer({ id, text: "Tuesday" });
    await until(() => target.news.of("reply").some(({ text }) => text.includes("Tuesday")));
  });

  test("keeps a backlog in order, with a halt that has overtaken it", async () => {
    const [step, held, from] = [manualStep(), deferred(), memoryBus()];
    let entry;
    const frozen = tap(from, (lease) => ({
      async append(next) {
        await lease.append(next);
        if (next.data.context.ahead?.put.length) entry = next;
        if (entry) await held.promise;
      },
    }));
    const limits = { queueSize: 1 };
    const source = await start({ bus: frozen, script: [step], router: false, limits });
    await source.agent.send({ id: "0", content: "Work." });
    await step.asked;
    const store = await peek(from);
    const ids = Array.from({ length: 600 }, (_, index) => String(index + 1));
    const publish = (lane, id, text) =>
      store.publish("assistant.alice", { lane, id, body: Buffer.from(text) });
    await Promise.all(ids.map((id) => publish("input", id, "More.")));
    await publish("interrupt", "halt", "");
    await until(() => entry);
    const records = await all(source.agent.export());
    held.resolve();
    expect(records[1].agent.context.ahead).toHaveLength(1);
    const target = await start({ script: () => "Fine.", router: false, limits });
    await target.runtime.agent("assistant", "bob").ask("This moves the places in the inbox.");
    await target.runtime.import(records);
    await target.news.settled("halt");
    const outputs = await outputsOf(target.bus);
    const inputs = outputs.filter(({ type }) => type === "input").map(({ id }) => id);
    expect(inputs).toEqual(["0", ...ids, "halt"]);
    expect(outputs.filter(({ type, status }) => type === "settled" && status === "interrupted")).toHaveLength(
      601,
    );
    expect(await target.agent.ask("Now?")).toMatchObject({ status: "answered" });
  });

  test("that is restored after a delete hides what a rewind dropped, and can be rewound again", async () => {
    const { runtime, alice } = await serve(memoryBus());
    for (const id of ["a", "b", "c"]) await alice.ask({ id, content: id });
    await alice.rewind({ before: "c" });
    const records = await all(alice.export());
    await alice.delete();
    await runtime.import(records);
    const said = async () =>
      (await alice.history()).filter(({ role }) => role === "user").map(({ text }) => text);
    expect(await said()).toEqual(["a", "b"]);
    await alice.rewind({ before: "b" });
    expect(await said()).toEqual(["a"]);
  });

  test("follows the new bus's declared address, whatever its version was on the old one", async () => {
    const from = memoryBus();
    for (const email of ["a@example.com", "b@example.com"])
      await (await serve(from, { identity: { email } })).runtime.close();
    const source = await serve(from, { identity: { email: "c@example.com" } });
    await source.alice.ask("Hello.");
    const to = memoryBus();
    await (await serve(to)).runtime.import(source.alice.export());
    const host = await peek(to);
    await until(async () => (await agentsAt(host, "ada@example.com")).length === 1);
    await until(async () => (await agentsAt(host, "c@example.com")).length === 0);
  });

  test("reads a store of format 1", { tags: "integration" }, async () => {
    const dir = tempDir();
    await loadLevel(dir, fixture("format-1-embedded"));
    const [source, target] = [await client(embeddedBus({ dir })), await client(memoryBus())];
    const { imported } = await target.import(source.export());
    expect(imported).toHaveLength(3);
    for (const { kind, name } of imported) {
      const [was, is] = [source.agent(kind, name), target.agent(kind, name)];
      expect(await is.history()).toEqual(await was.history());
      expect(await is.status()).toEqual(await was.status());
    }
  });
});
