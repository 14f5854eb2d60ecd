import { memoryBus, natsBus, SafepointError } from "safepoint";
import { expect, onTestFinished, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, spawn } from "../support/family.ts";
import { call, manualStep, manualTool, start, tap, until } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { storeCrowd } from "./crowd.ts";
import { inspect } from "./inspect.ts";

describeBuses("the roster", (createBus) => {
  test("shows a tree at rest without loading an agent, and drops it when it is deleted", async () => {
    const bus = createBus();
    const kinds = () => ({
      lead: { script: bySteps(spawn("helper", "Count the chairs.")), subagents: ["helper"] },
      helper: { script: bySteps("Twelve.") },
    });
    const first = await family(kinds(), { bus });
    await first.root.ask("Go.");
    await until(async () => first.news.of("settled").length === 2);
    await first.runtime.close();

    const loaded = [];
    const second = await family(kinds(), { bus: tap(bus, ({ agent }) => void loaded.push(agent)) });
    const { row, rows, view } = await inspect(bus);
    await row("lead.root");
    const child = await until(async () => Object.values(await rows()).find(({ parent }) => parent));
    expect(child).toMatchObject({
      parent: "lead.root",
      task: "Count the chairs.",
      ended: "done",
      state: "idle",
    });
    expect((await view({ agent: child.key })).transcript.messages.at(-1).text).toBe("Twelve.");
    expect(loaded).toEqual([]);

    await second.root.delete();
    await expect.poll(rows).toEqual({});
    expect((await view({ agent: child.key })).total).toBe(0);
  });
});

test.skipIf(!hasNats)(
  `a new store replaces the past, and an outage does not hold up the close ${NATS}`,
  async () => {
    let server = await startNats();
    onTestFinished(() => server.stop());
    const bus = natsBus({ servers: server.url });
    async function converse(text) {
      const { agent, runtime } = await start({ bus, script: ["Hi."] });
      await agent.ask(text);
      await runtime.close();
    }
    await converse("Old.");
    const { inspector, row, get, view, control } = await inspect(bus);
    const first = async () => (await view()).transcript?.messages[0]?.text;
    await row("assistant.alice");
    expect(await first()).toBe("Old.");
    await server.stop();
    server = await startNats({ config: `port: ${server.port}` });
    await converse("New.");
    await expect.poll(first).toBe("New.");

    await server.kill();
    await until(async () => (await get("changes")).problem);
    const halted = control({ action: "halt", agent: "assistant.alice" });
    await get("changes");
    const began = Date.now();
    await inspector.close();
    // The halt alone would be tried for 20 s.
    expect([(await halted).ok, Date.now() - began < 15_000]).toEqual([false, true]);
  },
);

/** A bus whose connection passes through `change`. */
const wrap = (bus, change) => ({
  async connect(host) {
    const connection = await bus.connect(host);
    return { ...connection, ...change(connection) };
  },
});

test("it reads nothing until asked, then each journal once, and follows the rest from news", async () => {
  const search = manualTool("search");
  const { bus, agent, runtime } = await start({
    script: ["Hi.", call("search"), "Found.", "Hi."],
    tools: [search],
  });
  await agent.ask("Hello.");
  const reads = [];
  const counted = wrap(bus, ({ journal }) => ({ journal: (key) => reads.push(key) && journal(key) }));
  const { row } = await inspect(counted);
  expect(reads).toEqual([]);
  await row("assistant.alice");

  const answered = agent.ask("Search.");
  const run = await search.started();
  run.context.progress("half way");
  await row(
    "assistant.alice",
    ({ tool, state }) => tool?.progress === "half way" && state === "tool-running",
  );
  run.resolve("it");
  await answered;
  await runtime.agent("assistant", "bob").ask("Hello.");
  await row("assistant.bob", ({ state }) => state === "idle");
  expect(reads).toEqual(["assistant.alice"]);
});

test("a cancel that the agent has answered is not shown as a halt, and a halt from before is", async () => {
  const { bus, agent, runtime, news } = await start({ script: () => "Hi." });
  await agent.ask("Hello.");
  await news.settled((await agent.interrupt()).id);
  const { row } = await inspect(bus);
  expect((await row("assistant.alice")).halted).toBe(true);
  await runtime.agent("assistant", "alice").ask("Do this.", { strategy: "cancel" });
  expect(await row("assistant.alice", ({ halted }) => !halted)).toMatchObject({
    cancelledAt: expect.any(Number),
  });
});

test("a wait for the provider and then its failure show, whenever the page was opened", async () => {
  const step = manualStep();
  const { bus, agent, news } = await start({ script: [step], errors: [] });
  const early = await inspect(bus);
  await early.rows();
  await agent.send("Hello.");
  (await step.asked).onWait(new SafepointError("model_failed", "Overloaded."), Date.now());
  await news.next("error");
  for (const { row } of [early, await inspect(bus)])
    await row(
      "assistant.alice",
      ({ status, trouble }) => status === "provider" && /Overloaded/.test(trouble.text),
    );
  step.fail(new Error("Gone."));
  for (const { row } of [early, await inspect(bus)])
    await row("assistant.alice", ({ status, trouble }) => status === "failed" && /Gone/.test(trouble.text));
  await agent.reset();
  await early.row("assistant.alice", ({ trouble }) => !trouble);
});

test("an open question shows for as long as find gives it, on the asker and on its root", async () => {
  const bus = memoryBus();
  const { root, runtime } = await family(
    {
      lead: { script: bySteps(spawn("helper")), subagents: ["helper"], messaging: {} },
      helper: { script: bySteps(call("ask_user", { question: "Which?" })), messaging: {} },
    },
    { bus },
  );
  const early = await inspect(bus);
  await early.rows();
  const asking = async ({ rows }) =>
    Object.values(await rows())
      .flatMap(({ status, name }) => (status === "question" ? name : []))
      .sort();
  await root.send("Go.");
  const { id } = await until(async () => (await root.status()).questions?.[0]);
  const { agents } = await runtime.find({ need: "question" });
  expect(agents).toHaveLength(2);
  for (const page of [early, await inspect(bus)])
    await expect.poll(() => asking(page)).toEqual(agents.map(({ address }) => address.name).sort());
  await root.answer({ id, text: "The blue one." });
  await expect.poll(() => asking(early)).toEqual([]);
});

test("past maxAgents it says so, and an agent with news displaces a quiet one", async () => {
  const bus = memoryBus();
  await storeCrowd(bus, 5);
  const { get, row, rows } = await inspect(bus, { maxAgents: 3 });
  await until(async () => (await get("changes")).partial);
  await (await start({ bus, script: ["Hi."] })).agent.ask("Hello.");
  await row("assistant.alice");
  expect(Object.keys(await rows())).toHaveLength(3);
});

test("malformed news and a damaged journal spoil only their own row", async () => {
  const { bus, agent, runtime } = await start({ script: () => "Hi." });
  await agent.ask("Hello.");
  await runtime.agent("assistant", "bob").ask("Hello.");
  let observer;
  const { row } = await inspect(
    wrap(bus, ({ observe, journal }) => ({
      observe: (given) => observe((observer = given)),
      journal: async (key) => (key === "assistant.bob" ? [{ listed: true, data: { v: 1 } }] : journal(key)),
    })),
  );
  await row("assistant.alice");
  for (const news of [
    { type: "state", state: 7 },
    { type: "input", seq: 99 },
  ])
    observer.hear("assistant.alice", news);
  expect(await row("assistant.alice")).toMatchObject({ state: "idle" });
  expect((await row("assistant.bob", ({ problem }) => problem)).problem).toContain("damaged");
});
