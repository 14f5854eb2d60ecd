import { defineTool, memoryBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { call, manualStep, manualTool, mortal, start, until } from "../support/harness.ts";

const as = (user, more = {}) => ({ metadata: { user }, ...more });
const instructions = ({ metadata }) => `For ${metadata.user}.`;

describe("a call runs with the metadata that held when the model made it", () => {
  test("after an approval and a restart, and so do the checks before it", async () => {
    const seen = [];
    const pay = manualTool("pay", { needsApproval: (_, { metadata }) => seen.push(metadata.user) > 0 });
    const options = {
      router: false,
      tools: ({ metadata }) => (metadata.user === "alice" ? [pay] : []),
      hooks: { beforeTool: ({ metadata }) => void seen.push(metadata.user) },
    };
    const bus = memoryBus();
    const first = await start({ bus, script: [call("pay")], ...options });
    await first.agent.send("Pay.", as("alice"));
    const { callId } = await first.news.next("approval");
    await first.agent.setMetadata({ user: "bob" });
    await first.runtime.close();
    const { agent } = await start({ bus, script: () => "Done.", ...options });
    await agent.approve({ callId, approved: true });
    expect((await pay.started()).context.metadata).toEqual({ user: "alice" });
    expect(new Set(seen)).toEqual(new Set(["alice"]));
  });

  test("when it runs again after a crash, although the model has read another sender since", async () => {
    const bus = mortal(memoryBus());
    const tool = () => manualTool("look", { readOnly: true });
    const before = tool();
    const first = await start({ bus, script: [call("look"), "Hello."], tools: [before] });
    await first.agent.send("Look.", as("alice"));
    await before.started();
    await first.agent.ask("Hi.", as("bob", { strategy: "preempt" }));
    await bus.kill();
    const after = tool();
    const { agent } = await start({ bus: bus.bus, tools: [after] });
    expect((await after.started()).context.metadata).toEqual({ user: "alice" });
    expect((await agent.status()).metadata).toEqual({ user: "bob" });
  });

  test("when its deferred task is cancelled", async () => {
    let user;
    const dial = defineTool({
      name: "dial",
      description: "",
      background: true,
      run: (_, { defer }) => defer(),
      cancel: (_, { metadata }) => (user = metadata.user),
    });
    const { agent } = await start({ script: [call("dial"), "Dialling.", "Hello."], tools: [dial] });
    await agent.ask("Dial.", as("alice"));
    await agent.ask("Hi.", as("bob"));
    await agent.interrupt();
    expect(await until(() => user)).toBe("alice");
  });

  test("and gives it to the children that it spawns", async () => {
    const work = manualTool("work");
    const script = (request) =>
      request.messages.at(-1).text === "Work." ? call("work") : request.instructions;
    const { agent } = await start({ script, tools: [work], subagents: ["assistant"], instructions });
    await agent.send("Work.", as("alice"));
    const { context } = await work.started();
    await agent.ask("Hi.", as("bob", { strategy: "preempt" }));
    expect(await context.spawn({ agent: "assistant", task: "Whom for?" })).toBe("For alice.");
  });
});

describe("an event's metadata", () => {
  test("takes effect when the model reads it, and never if it expires unread", async () => {
    const step = manualStep();
    const { agent, news, turns } = await start({ script: [step, "Hello."], instructions, router: false });
    await agent.send("One.", as("alice"));
    await step.asked;
    await agent.send("Two.", as("bob", { id: "bob" }));
    const late = await agent.ask("Three.", as("carol", { expiresAt: new Date(Date.now() + 200) }));
    expect(late.status).toBe("expired");
    expect((await agent.status()).metadata).toEqual({ user: "alice" });
    step.answer("Hello.");
    await news.settled("bob");
    expect(turns().map((each) => each.instructions)).toEqual(["For alice.", "For bob."]);
    expect((await agent.status()).metadata).toEqual({ user: "bob" });
  });

  test("never takes effect if its event is replaced unread", async () => {
    const step = manualStep();
    const { agent, news } = await start({ script: [step, "Seen."], router: false });
    await agent.send("One.", as("alice"));
    await step.asked;
    await agent.send("Draft.", as("bob", { replaces: "draft" }));
    await agent.send("Final.", { id: "final", replaces: "draft" });
    step.answer("Hello.");
    await news.settled("final");
    expect((await agent.status()).metadata).toEqual({ user: "alice" });
  });

  test("holds for its side session, and reaches the agent only when the main turn has ended", async () => {
    const [work, look] = [manualTool("work"), manualTool("look", { readOnly: true })];
    const model = scriptedModel({
      turn: [call("work"), call("work"), "Done."],
      side: [call("look"), "Seen."],
    });
    const { agent, news } = await start({ model, tools: [work, look], instructions });
    await agent.send("Work.", as("alice", { id: "alice" }));
    const first = await work.started();
    await agent.send("Look.", as("bob", { id: "bob", strategy: "parallel" }));
    const side = await look.started();
    side.resolve("ok");
    await news.settled("bob");
    first.resolve("ok");
    const second = await work.started(1);
    expect([side, second].map(({ context }) => context.metadata.user)).toEqual(["bob", "alice"]);
    expect(model.requests.find(({ purpose }) => purpose === "side").instructions).toBe("For bob.");
    second.resolve("ok");
    await news.settled("alice");
    expect((await agent.status()).metadata).toEqual({ user: "bob" });
  });

  test("on a halt comes after that of the events which the halt ends", async () => {
    const { agent, news } = await start({ script: [manualStep()], router: false });
    await agent.send("One.", as("alice"));
    await agent.send("Two.", { metadata: { user: "bob", zone: "UTC" } });
    await news.settled((await agent.interrupt(undefined, as("carol"))).id);
    expect((await agent.status()).metadata).toEqual({ user: "carol", zone: "UTC" });
  });

  test("must match the definition's schema, as must that of a first event", async () => {
    const { agent } = await start({ script: ["Hello."], metadata: z.object({ user: z.string() }) });
    const rejected = { status: "rejected", text: expect.stringMatching(/metadata: user: .*string/) };
    expect(await agent.ask("Hi.")).toEqual(rejected);
    expect((await agent.ask("Hi.", as("alice"))).status).toBe("answered");
    expect(await agent.ask("Hi.", as(7))).toEqual(rejected);
    await expect(agent.setMetadata({ user: null })).rejects.toMatchObject({ code: "invalid_event" });
    expect((await agent.status()).metadata).toEqual({ user: "alice" });
  });

  test("is not a third party's to set, whatever its id", async () => {
    const { agent } = await start({ script: ["Seen."] });
    const mail = { source: { type: "email" }, channel: "mail", ...as("eve") };
    await agent.ask("Hi.", { ...mail, id: "from-channel:1" });
    expect((await agent.ask(mail)).status).toBe("rejected");
    expect((await agent.status()).metadata).toEqual({});
  });
});

describeBuses("setMetadata", (bus) => {
  test("creates the agent, with no model call and nothing in its history", async () => {
    const { agent, runtime, model } = await start({ bus: bus() });
    await agent.setMetadata({ user: "alice", plan: "free" });
    await agent.setMetadata({ plan: null });
    expect((await agent.status()).metadata).toEqual({ user: "alice" });
    expect(await runtime.list({ kind: "assistant" })).toEqual([agent.address]);
    expect([await agent.history(), model.requests]).toEqual([[], []]);
  });
});
