import { type AgentHandle, fromAgent, memoryBus } from "safepoint";
import { describe, expect, test, vi } from "vitest";
import { createActor, setup, toPromise } from "xstate";
import { describeNats } from "../support/buses.ts";
import { call, manualStep, manualTool, start, until } from "../support/harness.ts";

/** It asks in `first`. The event `next` has it ask again in `second`, and `leave` has it stop asking. */
const machineFor = (agent: AgentHandle) =>
  setup({ actors: { agent: fromAgent(agent) } }).createMachine({
    initial: "first",
    on: { leave: ".left" },
    states: {
      first: {
        invoke: { src: "agent", input: { id: "first", content: "One" }, onDone: "done" },
        on: { next: "second" },
      },
      second: { invoke: { src: "agent", input: { id: "second", content: "Two" }, onDone: "done" } },
      left: {},
      done: { type: "final" },
    },
  });

const ask = (agent: AgentHandle, input) => toPromise(createActor(fromAgent(agent), { input }).start());

function halting(bus) {
  test("leaving the state aborts the tool, and spares the event of the next state", async () => {
    const tool = manualTool("search");
    const { agent, news } = await start({ bus: bus(), tools: [tool], script: [call("search"), "Second."] });
    const actor = createActor(machineFor(agent)).start();
    const { signal } = await tool.started();
    actor.send({ type: "next" });
    await toPromise(actor);
    expect(signal.aborted).toBe(true);
    expect(await news.settled("first")).toMatchObject({ status: "interrupted" });
    expect(await news.settled("second")).toMatchObject({ status: "answered", text: "Second." });
  });

  test("an actor that stops before its event is stored still halts it", async () => {
    const { agent, news } = await start({ bus: bus(), script: [manualStep()] });
    createActor(machineFor(agent)).start().stop();
    expect(await news.settled("first")).toMatchObject({ status: "interrupted" });
  });
}

describe("in memory", () => halting(memoryBus));
describeNats("fromAgent", ({ bus }) => halting(bus));

test("the output is the outcome, and an actor that is done halts nothing", async () => {
  const { agent } = await start({ script: ["Hello."] });
  const interrupt = vi.spyOn(agent, "interrupt");
  const actor = createActor(fromAgent(agent), { input: '{"text": "not an envelope"}' }).start();
  expect(await toPromise(actor)).toEqual({ status: "answered", text: "Hello." });
  actor.stop();
  expect(interrupt).not.toHaveBeenCalled();
});

test("an outcome other than an answer is an output, and a bad event is an error", async () => {
  const { agent } = await start();
  expect(await ask(agent, { content: "Late", expiresAt: new Date(0) })).toMatchObject({ status: "expired" });
  await expect(ask(agent, "")).rejects.toMatchObject({ code: "invalid_event" });
  await expect(ask(agent, undefined)).rejects.toMatchObject({ code: "invalid_event" });
});

test("a halt for an event that has settled spares the agent's next work", async () => {
  const other = manualStep();
  const { agent, news } = await start({ script: ["First.", other] });
  await agent.ask("One", { id: "first" });
  const outcome = agent.ask("Other");
  await other.asked;
  createActor(machineFor(agent)).start().stop();
  await news.next("input", { rule: "withdraw" });
  other.answer("Other.");
  expect(await outcome).toEqual({ status: "answered", text: "Other." });
});

test("a restored machine gets the outcome of the event that it had sent, which is not sent twice", async () => {
  const step = manualStep();
  const { agent, news, turns } = await start({ script: [step] });
  const snapshot = JSON.parse(JSON.stringify(createActor(machineFor(agent)).start().getPersistedSnapshot()));
  await step.asked;
  const restore = () => toPromise(createActor(machineFor(agent), { snapshot }).start());
  const during = restore();
  step.answer("Once.");
  await during;
  await restore();
  expect([turns().length, news.of("input").length]).toEqual([1, 1]);
});

test("on a closed runtime, stopping rejects nothing and starting is an error", async () => {
  const step = manualStep();
  const { agent, runtime } = await start({ script: [step] });
  const actor = createActor(machineFor(agent)).start();
  await step.asked;
  // The halt is refused, as it is once the runtime has closed. An unhandled rejection would fail the run.
  const interrupt = vi.spyOn(agent, "interrupt").mockImplementation(async () => {
    await runtime.close();
    return agent.send("Refused");
  });
  actor.stop();
  await runtime.close();
  await until(() => interrupt.mock.settledResults[0]?.type === "rejected");
  await expect(ask(agent, "Hello")).rejects.toMatchObject({ code: "closed" });
});

describe("an event that is queued behind other work", () => {
  async function queueBehind(script) {
    const other = manualStep();
    const rig = await start({ script: [other, ...script], router: false });
    const outcome = rig.agent.ask("Other");
    await other.asked;
    return { ...rig, actor: createActor(machineFor(rig.agent)).start(), other, outcome };
  }

  test("is removed at once, and that work and a later event go on", async () => {
    const { actor, other, outcome, news, transcript } = await queueBehind(["Second."]);
    actor.send({ type: "next" });
    expect(await news.settled("first")).toMatchObject({ status: "interrupted" });
    other.answer("Other.");
    expect(await outcome).toEqual({ status: "answered", text: "Other." });
    expect(await news.settled("second")).toMatchObject({ status: "answered" });
    expect(transcript().map(({ text }) => text)).toEqual(["Other", "Other.", "Two"]);
  });

  test("is halted if its own turn has begun", async () => {
    const own = manualStep();
    const { actor, other, news } = await queueBehind([own]);
    other.answer("Other.");
    await own.asked;
    actor.send({ type: "leave" });
    expect(await news.settled("first")).toMatchObject({ status: "interrupted" });
  });
});
