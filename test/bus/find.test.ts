import { createRuntime, defineTool, memoryBus, SafepointError } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { findAgents } from "../../bus/find.ts";
import { busOn } from "../../bus/local/local-bus.ts";
import { memoryDatabase } from "../../bus/local/memory-database.ts";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, spawn } from "../support/family.ts";
import { call, deferred, manualTool, mortal, peek, start, tap, until } from "../support/harness.ts";

const names = ({ agents }) => agents.map(({ address }) => address.name);
const finds = (runtime, options, expected) =>
  expect.poll(async () => names(await runtime.find(options))).toEqual(expected);

async function clientOf(bus) {
  const client = await createRuntime({ bus });
  onTestFinished(() => client.close());
  return client;
}

/** Its agents do what their newest message says. */
function obedient() {
  const outage = deferred();
  const acts = {
    pay: () => call("pay"),
    work: () => call("work"),
    ask: () => call("ask_user", { question: "Which?" }),
    fail: () => Promise.reject(new Error("No.")),
    async wait({ onWait, onText }) {
      onWait(new SafepointError("model_failed", "Down."), Date.now() + 1000);
      await outage.promise;
      onText("Back");
      return new Promise(() => {});
    },
  };
  const tools = [manualTool("pay", { needsApproval: true }), manualTool("work", { readOnly: true })];
  const script = (request) => acts[request.messages.at(-1).text]?.(request) ?? "Ok.";
  return { outage, options: { tools, script, router: false, messaging: {}, errors: [] } };
}

describeBuses("find", (createBus) => {
  test("finds each need and state, and no longer once it is over", async () => {
    const { outage, options } = obedient();
    const { runtime, bus } = await start({ ...options, bus: createBus() });
    const agent = (name) => runtime.agent("assistant", name);
    for (const name of ["pay", "work", "ask", "fail", "wait", "hello"]) await agent(name).send(name);
    const client = await clientOf(bus);
    const kind = "assistant";
    await finds(client, { kind, need: "approval" }, ["pay"]);
    await finds(client, { kind, need: "question" }, ["ask"]);
    await finds(client, { kind, need: "failed" }, ["fail"]);
    await finds(client, { kind, need: "provider" }, ["wait"]);
    await finds(client, { kind, state: "thinking" }, ["wait"]);
    await finds(client, { kind, state: "tool-running" }, ["pay", "work"]);
    await finds(client, { kind, state: "idle" }, ["ask", "fail", "hello"]);
    expect(await client.find({ need: "approval", state: "tool-running", prefix: "p" })).toEqual({
      agents: [{ address: { kind, name: "pay" }, state: "tool-running", needs: ["approval"] }],
    });

    outage.resolve();
    await agent("pay").approve({ callId: (await agent("pay").status()).calls[0].id, approved: false });
    await agent("ask").answer({ id: (await agent("ask").status()).questions[0].id, text: "That." });
    await agent("fail").ask("hello");
    const { catalog } = await peek(bus);
    for (const need of ["approval", "question", "failed", "provider"]) {
      await finds(client, { kind, need }, []);
      await until(async () => (await catalog.keys(need, { prefix: "assistant." }).next()).done);
    }
    await finds(client, { kind, state: "thinking" }, ["wait"]);
  });

  test("follows a reset and a delete, and a recorded event hides no failure", async () => {
    const { runtime } = await start({ ...obedient().options, bus: createBus() });
    const [a, b, c] = ["a", "b", "c"].map((name) => runtime.agent("assistant", name));
    await Promise.all([a, b, c].map((each) => each.ask("fail")));
    await Promise.all([
      a.reset(),
      b.delete(),
      c.send("Note.", { strategy: "record" }),
      c.setMetadata({ x: 1 }),
    ]);
    expect(names(await runtime.find({ need: "failed" }))).toEqual(["c"]);
    expect(names(await runtime.find())).toEqual(["a", "c"]);
    await b.ask("fail");
    expect(names(await runtime.find({ need: "failed" }))).toEqual(["b", "c"]);
  });

  test("shows a sub-agent's approval at its root too", async () => {
    const { runtime, root, childOf } = await family(
      {
        boss: { subagents: ["worker"], script: bySteps(spawn("worker")) },
        worker: { tools: [manualTool("pay", { needsApproval: true })], script: bySteps(call("pay")) },
      },
      { bus: createBus() },
    );
    await root.ask("Go.");
    const { address } = await childOf(root);
    await finds(runtime, { need: "approval" }, ["root", address.name]);
    const first = await runtime.find({ need: "approval", limit: 1 });
    expect(await runtime.find({ need: "approval", after: first.next })).toEqual({
      agents: [{ address, state: "tool-running", needs: ["approval"], parent: root.address }],
    });
    await root.interrupt();
    await finds(runtime, { need: "approval" }, []);
  });

  test("is right with no worker after a crash, and wakes nobody", async () => {
    const [bus, { options }] = [createBus(), obedient()];
    const life = mortal(bus);
    const { runtime } = await start({ ...options, bus: life });
    for (const name of ["pay", "work"]) await runtime.agent("assistant", name).send(name);
    await options.tools[1].started();
    const store = await peek(bus);
    await until(async () => (await store.journal("assistant.pay")).at(-1)?.resting);
    await life.kill();
    const client = await clientOf(bus);
    expect(names(await client.find({ state: "tool-running" }))).toEqual(["pay", "work"]);
    expect(names(await client.find({ need: "approval" }))).toEqual(["pay"]);
    const { cursor } = (await store.journal("assistant.pay")).at(-1);
    expect(await store.messages("assistant.pay", cursor)).toEqual([]);

    const next = await start({ ...options, bus, limits: { recoveries: 0 } });
    await finds(client, { need: "parked" }, ["work"]);
    await next.runtime.agent("assistant", "work").resume();
    await finds(client, { need: "parked" }, []);
  });

  test("pages by name with no gap or repeat, while agents come and go", async () => {
    const { runtime } = await start({ script: () => "Ok.", bus: createBus() });
    const agent = (name) => runtime.agent("assistant", name);
    const all = ["t", "t.a", "t.a b", "t.b", "t.c", "t.d", "t.Ａ", "t2", "u"];
    await Promise.all(all.map((name) => agent(name).ask("Hi.")));
    const options = { kind: "assistant", prefix: "t.", limit: 2 };
    const first = await runtime.find(options);
    await Promise.all([agent("t.a b").delete(), agent("t.c").delete(), agent("t.0").ask("Hi.")]);
    await agent('t.c"<\\').ask("Hi.");
    const second = await runtime.find({ ...options, after: first.next });
    const third = await runtime.find({ ...options, after: second.next });
    expect([first, second, third].map(names)).toEqual([
      ["t.a", "t.a b"],
      ["t.b", 't.c"<\\'],
      ["t.d", "t.Ａ"],
    ]);
    expect(third).not.toHaveProperty("next");
    expect(names(await runtime.find({ prefix: "t2" }))).toEqual(["t2"]);
    expect(names(await runtime.find({ prefix: "t.c" }))).toEqual(['t.c"<\\']);
  });

  test("finds an imported agent's need", async () => {
    const source = await start(obedient().options);
    await source.agent.send("pay");
    await source.news.next("approval");
    const client = await clientOf(createBus());
    await client.import(source.agent.export());
    expect(names(await client.find({ kind: "assistant", need: "approval", state: "tool-running" }))).toEqual([
      "alice",
    ]);
  });

  test("refuses a kind that nobody has served", async () => {
    const { runtime } = await start({ bus: createBus() });
    for (const more of [{}, { need: "failed" }, { state: "thinking" }])
      await expect(runtime.find({ kind: "nobody", ...more })).rejects.toMatchObject({ code: "unknown_kind" });
  });
});

test.each([
  [{ need: "help" }, /need.*"parked"/],
  [{ state: "busy" }, /state.*"idle"/],
  [{ limit: 0 }, /limit/],
  [{ limit: 1001 }, /limit/],
  [{ after: "alice" }, /after.*earlier page/],
  [{ kind: "a.b" }, /kind/],
  [{ prefix: 7 }, /prefix/],
  [{ prefix: "x".repeat(600) }, /prefix.*512/],
  [{ needs: "failed" }, /needs/],
  ["assistant", /object/],
])("find refuses %j", async (options, message) => {
  const { runtime } = await start();
  const error = await runtime.find(options).catch((error) => error);
  expect(error).toBeInstanceOf(SafepointError);
  expect(error).toMatchObject({ code: "invalid_request", message: expect.stringMatching(message) });
});

test("a plain turn with a tool sets and removes no mark", async () => {
  const [db, keys] = [memoryDatabase(), []];
  const write = (operations, how) =>
    keys.push(...operations.map(({ key }) => key)) && db.write(operations, how);
  const look = defineTool({ name: "look", description: "Looks.", run: () => "Seen." });
  const { agent } = await start({
    bus: busOn(async () => ({ ...db, write })),
    tools: [look],
    script: bySteps(call("look")),
  });
  await agent.ask("Go.");
  expect(new Set(keys.map((key) => key.split(" ")[0]))).toEqual(
    new Set(["kinds", "inbox", "interrupts", "meta", "journal", "agents", "outputs"]),
  );
});

test("find takes any letter case, and null for what is absent", async () => {
  const { runtime, agent } = await start(obedient().options);
  await agent.ask("fail");
  const options = { kind: null, prefix: "", state: "IDLE", need: " Failed", limit: null, after: null };
  expect(names(await runtime.find(options))).toEqual(["alice"]);
});

test("a search that reads many agents in vain ends its page early, and goes on from there", async () => {
  const keys = Array.from({ length: 3000 }, (_, index) => `a.${1000 + index}`);
  const catalog = {
    async *keys(_, { after = "" }) {
      yield* keys.filter((key) => key > after);
    },
    newest: async (key) => ({ listed: key === "a.3999", overview: { state: "idle", needs: [] } }),
  };
  const first = await findAgents({ catalog }, { kind: "a" });
  expect(first).toEqual({ agents: [], next: expect.any(String) });
  expect(names(await findAgents({ catalog }, { kind: "a", after: first.next }))).toEqual(["3999"]);
});

test("an agent whose last entry cannot be read shows as failed", async () => {
  const bus = tap(memoryBus(), ({ append }) => ({
    append: (entry) => append(entry.resting && entry.listed ? { ...entry, cursor: "torn" } : entry),
  }));
  const { runtime, agent } = await start({ bus, script: ["Ok."] });
  await agent.ask("Hi.");
  await until(async () => (await runtime.find()).agents[0].needs.includes("failed"));
});
