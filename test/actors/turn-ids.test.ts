import { memoryBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { call, manualStep, manualTool, mortal, record, start, until } from "../support/harness.ts";

const turnOf = ({ turnId, answers }) => ({ turnId, answers });

describe("an output names its turn", () => {
  test("and the events that it answers, with those that join at a safe point", async () => {
    const look = manualTool("look");
    const script = [{ text: "Looking.", ...call("look") }, "Both done.", "Third."];
    const { agent, news } = await start({ script, tools: [look], router: false });
    await agent.send("One.", { id: "a" });
    const run = await look.started();
    await agent.send("Two.", { id: "b" });
    await news.next("input", { id: "b" });
    run.resolve("seen");
    const { turnId } = await news.settled("b");
    expect(turnId).toEqual(expect.any(String));
    for (const type of ["text", "message", "usage", "tool"])
      expect(turnOf(news.of(type)[0]), type).toEqual({ turnId, answers: ["a"] });
    expect(turnOf(news.of("reply")[0])).toEqual({ turnId, answers: ["a", "b"] });
    expect((await news.settled("a")).turnId).toBe(turnId);
    expect((await agent.history()).at(-1)).toMatchObject({ turnId, answers: ["a", "b"] });

    await agent.ask("Three.", { id: "c" });
    expect((await news.settled("c")).turnId).not.toBe(turnId);
  });

  test("a late result names the turn that made the call, and a side session has an id of its own", async () => {
    const look = manualTool("look");
    const model = scriptedModel({ turn: [call("look"), "On it.", "Found."], side: ["Noon."] });
    const { agent, news } = await start({ model, tools: [look] });
    await agent.send("Look.", { id: "a" });
    const run = await look.started();
    await agent.ask("Time?", { id: "side", strategy: "parallel" });
    await agent.ask("Hurry.", { id: "b", strategy: "preempt" });
    run.resolve("seen");
    await news.settled("a");
    const [aside, second, third] = news.of("reply");
    expect([aside, second, third].map(({ answers }) => answers)).toEqual([["side"], ["b"], ["a"]]);
    expect((await news.settled("side")).turnId).toBe(aside.turnId);
    const [first, ...others] = new Set(news.of("tool").map(({ turnId }) => turnId));
    expect(others).toEqual([]);
    expect(new Set([first, aside.turnId, second.turnId, third.turnId]).size).toBe(4);
  });

  test("also when the turn ends with no reply, but not for an event that no turn has read", async () => {
    const step = manualStep();
    const fails = () => Promise.reject(new Error("down"));
    const { agent, news } = await start({ script: [step, fails], router: false });
    await agent.send("One.", { id: "a" });
    (await step.asked).onText("Half");
    await agent.send("Unread.", { id: "b" });
    await agent.interrupt();
    const { turnId } = await news.next("text");
    expect(await news.settled("a")).toMatchObject({ status: "interrupted", turnId });
    expect(await news.settled("b")).not.toHaveProperty("turnId");
    await agent.ask("Again.", { id: "c" });
    expect(turnOf(await news.next("error"))).toEqual({
      turnId: (await news.settled("c")).turnId,
      answers: ["c"],
    });
  });

  test("with the same id after a crash", async () => {
    const bus = mortal(memoryBus());
    const first = await start({
      bus,
      script: [call("look")],
      tools: [manualTool("look", { readOnly: true })],
    });
    await first.agent.send("Look.", { id: "a" });
    const { turnId } = await first.news.next("tool");
    await bus.kill();
    const look = manualTool("look", { readOnly: true });
    const { news } = await start({ bus: bus.bus, script: ["Found."], tools: [look] });
    (await look.started()).resolve("seen");
    expect(turnOf(await news.next("reply"))).toEqual({ turnId, answers: ["a"] });
  });
});

describeBuses("reasoning", (bus) => {
  test("streams as a delta of its own, reaches a late listener, and is void after a retry", async () => {
    const step = manualStep();
    const { agent, news } = await start({ bus: bus(), script: [step] });
    await agent.send("Think.", { id: "a" });
    const request = await step.asked;
    request.onReasoning("Wrong ");
    request.onReasoning("way.");
    const wrong = await news.next("reasoning", { text: "Wrong way.", offset: 0 });
    request.onRetry();
    request.onReasoning("Right");
    await news.next("reasoning", { messageId: wrong.messageId, discarded: true });
    const { messageId, answers } = await news.next("reasoning", { text: "Right", offset: 0 });
    expect(answers).toEqual(["a"]);
    expect(messageId).not.toBe(wrong.messageId);

    const late = record(agent);
    await late.next("reasoning", { messageId, text: "Right", offset: 0 });
    request.onReasoning(" way.");
    step.answer("Yes.");
    await late.next("reasoning", { messageId, text: " way.", offset: 5 });
    await late.next("text", { messageId, text: "Yes.", offset: 0 });
    await until(() => news.of("reply").length);
    expect(news.of("discarded")).toEqual([]);
    expect(JSON.stringify(await agent.history())).not.toContain("way.");
  });
});
