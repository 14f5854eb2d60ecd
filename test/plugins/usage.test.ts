import { createRuntime, memoryBus } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { call, manualStep, mortal, pass, peek, until } from "../support/harness.ts";

const usage = { inputTokens: 70, outputTokens: 30 };
const modelOf = (script = () => ({ text: "Done.", usage })) =>
  Object.assign(scriptedModel(script), { about: { name: "small" } });

async function worker(bus, { agents, ...options }) {
  const runtime = await createRuntime({
    bus,
    agents,
    limits: { closeMs: 0 },
    logger: { error() {} },
    ...options,
  });
  onTestFinished(() => runtime.close());
  return runtime;
}

describeBuses("the feed of usage", (createBus) => {
  test("has each request of a tree once, with the root, the metadata and the model", async () => {
    const feed = [];
    const spawn = { ...call("spawn_agent", { agent: "helper", task: "Help." }), usage };
    const boss = modelOf(({ messages }) => (messages.length === 1 ? spawn : { text: "Done.", usage }));
    const agents = [
      { name: "boss", model: boss, subagents: ["helper"] },
      { name: "helper", model: modelOf() },
    ];
    const runtime = await worker(createBus(), { agents, onUsage: (record) => feed.push(record) });
    const agent = runtime.agent("boss", "alice");
    await agent.ask({ content: "Go.", metadata: { plan: "paid" } });
    await until(() => boss.requests.at(-1).messages.at(-1).text.includes("completed"));
    await agent.delete();

    expect(new Set(feed.map(({ id }) => id)).size).toBe(boss.requests.length + 1);
    expect(feed.find(({ address }) => address.kind === "helper")).toEqual({
      ...{ id: expect.any(String), at: expect.any(String), purpose: "turn", model: "small", ...usage },
      address: { kind: "helper", name: expect.stringMatching(/^alice\//) },
      root: { kind: "boss", name: "alice" },
      metadata: { plan: "paid" },
    });
  });

  test("keeps what could not be handed over through a delete, for the next worker", async () => {
    const bus = createBus();
    const step = manualStep();
    const agents = [{ name: "clerk", model: modelOf([{ text: "Done.", usage }, step]) }];
    const first = await worker(bus, { agents, onUsage: () => Promise.reject(new Error("Billing is down.")) });
    const agent = first.agent("clerk", "alice");
    await agent.ask("One.");
    await agent.send("Two.");
    await step.asked;
    await agent.delete();
    await first.close();

    const feed = [];
    await worker(bus, { agents, onUsage: (record) => feed.push(record) });
    await expect.poll(() => feed.map(({ stopped }) => stopped).sort()).toEqual([true, undefined]);
    const { shared } = await peek(bus);
    await expect.poll(() => shared.values("usage of clerk")).toEqual([]);
  });
});

test("a record comes again with the same id after a failure, and after a crash", async () => {
  const clock = manualClock();
  const bus = mortal(memoryBus());
  const agents = [{ name: "clerk", model: modelOf() }];
  const ids = [];
  const failsThenHangs = ({ id }) =>
    ids.push(id) === 1 ? Promise.reject(new Error("Down.")) : new Promise(() => {});
  const first = await worker(bus, { agents, clock, onUsage: failsThenHangs });
  await first.agent("clerk", "alice").ask("Go.");
  await pass(clock, 6000, 1000);
  expect(ids).toHaveLength(2);
  await bus.kill();
  await worker(bus.bus, { agents, clock, onUsage: ({ id }) => ids.push(id) });
  await pass(clock, 20_000, 1000);
  expect(ids).toEqual(Array(3).fill(ids[0]));
});

test("a worker with no onUsage passes unsent records on to one that has it, and tells the person nothing", async () => {
  const clock = manualClock();
  const bus = memoryBus();
  const agents = [{ name: "clerk", model: modelOf() }];
  const first = await worker(bus, { agents, clock, onUsage: () => Promise.reject(new Error("Down.")) });
  await first.agent("clerk", "alice").ask("Go.");
  await pass(clock, 1000, 1000);
  await first.close();

  const without = await worker(bus, { agents, clock });
  await pass(clock, 10_000, 1000);
  const history = await without.agent("clerk", "alice").history();
  expect(history.map(({ text }) => text)).toEqual(["Go.", "Done."]);
  await without.close();

  const feed = [];
  await worker(bus, { agents, clock, onUsage: (record) => feed.push(record) });
  await expect.poll(() => feed).toMatchObject([usage]);
});

test("a deleted agent's record that hangs or is refused does not hold up the others", async () => {
  const clock = manualClock();
  const bus = memoryBus();
  const agents = [{ name: "clerk", model: modelOf() }];
  const first = await worker(bus, { agents, clock, onUsage: () => Promise.reject(new Error("Down.")) });
  const agent = first.agent("clerk", "alice");
  for (const text of ["One.", "Two.", "Three."]) await agent.ask(text);
  await agent.delete();
  await first.close();

  const ids = new Set();
  const answers = [() => new Promise(() => {}), () => Promise.reject(new Error("Refused.")), () => {}];
  const onUsage = ({ id }) => answers[ids.add(id).size - 1]();
  await worker(bus, { agents, clock, onUsage, limits: { hookMs: 1000 } });
  await pass(clock, 3000, 1000);
  expect(await (await peek(bus)).shared.values("usage of clerk")).toHaveLength(2);
});

describeBuses("a tenant's budget", (createBus) => {
  const kind = (name, budget) => ({
    name,
    model: modelOf(),
    tenant: ({ address }) => address.name.split("/")[0],
    budget: { scope: "tenant", ...budget },
  });
  const statusOf = async (runtime, name, agent) => (await runtime.agent(name, agent).ask("Go.")).status;

  test("is shared across kinds and workers, loses no charge in a race, and outlasts them", async () => {
    const bus = createBus();
    const names = ["mail", "chat"];
    const workers = await Promise.all(
      names.map((name) => worker(bus, { agents: [kind(name, { tokens: 4100 })] })),
    );
    const asks = workers.flatMap((runtime, index) =>
      Array.from({ length: 20 }, (_, number) => statusOf(runtime, names[index], `acme/${number}`)),
    );
    expect(await Promise.all(asks)).toEqual(Array(40).fill("answered"));
    await Promise.all(workers.map((runtime) => runtime.close()));

    const later = await worker(bus, { agents: [kind("mail", { tokens: 4100 })] });
    expect(await statusOf(later, "mail", "acme/last")).toBe("answered");
    expect(await later.agent("mail", "acme/new").ask("Go.")).toEqual({
      status: "failed",
      text: "The tenant has used its budget of 4100 tokens. Raise its budget.",
    });
    expect(await statusOf(later, "mail", "other/1")).toBe("answered");
  });

  test("renews after its period, and a raised limit keeps the count", async () => {
    const clock = manualClock();
    let tokens = 100;
    const budget = () => ({ tokens, perMs: 60_000, scope: "tenant" });
    const runtime = await worker(createBus(), { clock, agents: [{ ...kind("mail"), budget }] });
    const twice = async () => [
      await statusOf(runtime, "mail", "acme/1"),
      await statusOf(runtime, "mail", "acme/2"),
    ];
    expect(await twice()).toEqual(["answered", "failed"]);
    tokens = 200;
    expect(await twice()).toEqual(["answered", "failed"]);
    await clock.advance(60_000);
    expect(await twice()).toEqual(["answered", "answered"]);
  });
});
