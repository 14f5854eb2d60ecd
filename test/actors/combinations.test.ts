// Where features meet: each test uses two or more that have test files of their own.
import { memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { bySteps, family, last, spawn } from "../support/family.ts";
import { call, manualStep, manualTool, pass, start, until } from "../support/harness.ts";

const HOUR = 3_600_000;
const ALERT = { source: "monitor", content: "Disk full." };
const PARALLEL = { strategy: "parallel" };
const ok = () => "Ok.";
const reading = (content) => ({ source: "sensor", content, strategy: "record", replaces: "temperature" });
const told = (model, purpose = "turn") =>
  model.requests
    .findLast((request) => request.purpose === purpose)
    .messages.map(({ text }) => text)
    .join("\n");

/** An agent whose turn does not end. */
async function busy({ script, ...options }) {
  const step = manualStep();
  const started = await start({ ...options, script: { turn: step, ...script } });
  await started.agent.send("Work.");
  await step.asked;
  return started;
}

describe("a side session", () => {
  test.each([
    ["reset", (agent) => agent.reset()],
    ["rewind", (agent) => agent.rewind({ before: "old" })],
  ])("is not shown a call that a %s has dropped, and that has yet to stop", async (_, forget) => {
    const [look, step] = [manualTool("look", { stubborn: true, readOnly: true }), manualStep()];
    const script = { turn: [call("look", { for: "diagnosis" }), step], side: ok };
    const { agent, model } = await start({ tools: [look], script });
    await agent.send("Look.", { id: "old" });
    (await look.started()).context.progress("diagnosis found");
    await forget(agent);
    await agent.send("Work.");
    await step.asked;
    await agent.ask("How far are you?", PARALLEL);
    expect(told(model, "side")).not.toContain("diagnosis");
  });

  test("reads the recorded events and the side answers that the main turn has yet to read", async () => {
    const { agent, model, news } = await busy({ script: { side: ["Paris, Rome, Oslo.", "Rome."] } });
    await agent.ask("Name three capitals.", PARALLEL);
    await agent.heard({ messageId: (await news.next("reply")).messageId, chars: 11 });
    for (const content of ["20 degrees", "90 degrees"]) await agent.ask(reading(content));
    await agent.ask("And the second?", PARALLEL);
    expect(told(model, "side")).toMatch(/"Paris, Rome" \(cut off.*90 degrees.*And the second/s);
    expect(told(model, "side")).not.toContain("20 degrees");
  });

  test("reads only the newest of those, if they would crowd its window", async () => {
    const { agent, model } = await busy({ script: { side: ok }, limits: { contextTokens: 8000 } });
    for (const name of ["first", "second", "third"])
      await agent.ask({ ...reading(`${name} ${"word ".repeat(250)}`), replaces: name });
    await agent.ask("Well?", PARALLEL);
    expect(told(model, "side")).toContain("third");
    expect(told(model, "side")).not.toContain("first");
  });

  test("has its answer shown to the router, which cannot record a reply to it", async () => {
    const script = { side: ["It is late. Shall I stop?"], router: ["record"] };
    const { agent, model, news } = await busy({ script });
    await agent.ask("What time is it?", PARALLEL);
    await agent.send("yeah");
    expect((await news.next("verdict")).verdict).toBe("queue");
    expect(told(model, "router")).toContain("Shall I stop?");
  });

  test.each([
    ["answers", ({ last }) => last.answer("Gate 12.")],
    ["hands the event back", ({ last }) => last.answer(call("hand_back"))],
    ["fails", ({ last }) => last.fail(new Error("Down."))],
    ["is halted", ({ agent }) => agent.interrupt()],
    ["loses its worker", () => {}],
  ])("leaves what it wrote beside a call for the main turn to read, if it then %s", async (_, end) => {
    const [bus, last] = [memoryBus(), manualStep()];
    const tools = [manualTool("look", { readOnly: true, timeoutMs: 1 })];
    const first = await busy({ bus, tools, script: { side: [{ text: "At nine.", ...call("look") }, last] } });
    await first.agent.send("When is my flight?", { ...PARALLEL, id: "when" });
    await last.asked;
    await end({ agent: first.agent, last });
    await first.runtime.close();
    const { agent, model } = await start({ bus, script: { turn: ok, side: ok }, router: false });
    await agent.ask("Go on.");
    expect(told(model).match(/At nine/g)).toHaveLength(1);
    expect((await agent.history()).filter(({ text }) => text === "At nine.")).toHaveLength(1);
  });

  test("that is cut off promises the main turn no question that was withdrawn", async () => {
    const [step, side] = [manualStep(), manualStep()];
    const { agent, model, news } = await start({ router: false, script: { turn: [step, ok, ok], side } });
    await agent.send("Work.");
    await step.asked;
    await agent.send("Count.", { ...PARALLEL, id: "count" });
    (await side.asked).onText("One, ");
    await news.next("text");
    await agent.interrupt(undefined, { withdraws: "count" });
    step.answer("Done.");
    await agent.ask("Go on.");
    expect(told(model)).not.toContain("Count.");
    expect(told(model)).toMatch(/unless it was withdrawn.*"One, "/);
  });

  test.each(["before", "after"])("has its answer shortened for good, %s it has ended", async (when) => {
    const [bus, side] = [memoryBus(), manualStep()];
    const first = await busy({ bus, script: { side } });
    const asked = first.agent.ask("Count.", { ...PARALLEL, id: "count" });
    (await side.asked).onText("One, ");
    const { messageId } = await first.news.next("text");
    if (when === "before") await first.agent.heard({ messageId, chars: 3 });
    side.answer("One, two, three.");
    await asked;
    if (when === "after") await first.agent.heard({ messageId, chars: 3 });
    await first.news.next("heard");
    await first.runtime.close();
    const { agent, model } = await start({ bus, script: ok, router: false });
    await agent.ask("Go on.");
    expect(told(model)).toContain('"One" (cut off there)');
    expect(first.news.of("settled").filter(({ id }) => id === "count")).toHaveLength(1);
  });
});

test.each(["user", "sensor"])("the router cannot record a request for data from a %s", async (source) => {
  const step = manualStep();
  const script = { turn: [step, '{"ok":true}'], router: ["record"] };
  const { agent, news } = await start({ triage: true, script });
  await agent.send("Work.");
  await step.asked;
  const asked = agent.ask({ source, content: "All is well." }, { output: z.object({ ok: z.boolean() }) });
  await news.next("verdict");
  step.answer("Done.");
  expect(await asked).toMatchObject({ status: "answered", data: { ok: true } });
});

test("a heartbeat reads a recorded event that has a key, and is not held to the definition's output", async () => {
  const clock = manualClock();
  const { agent, model } = await start({
    clock,
    output: z.object({ summary: z.string() }),
    heartbeat: { every: "1h", content: "Check the oven." },
    script: { heartbeat: ["HEARTBEAT_OK"] },
  });
  await agent.ask(reading("90 degrees"));
  await pass(clock, HOUR);
  expect(told(model, "heartbeat")).toMatch(/90 degrees.*Check the oven.*do not give it as JSON/s);
});

test("the model learns that a call which it knows as not run has been approved, and is not woken for that", async () => {
  const pay = manualTool("pay", { needsApproval: true });
  const { agent, news, model, turns } = await start({ tools: [pay], script: bySteps(call("pay")) });
  await agent.send("Pay.");
  const { callId } = await news.next("approval");
  await agent.ask(ALERT);
  await agent.approve({ callId, approved: true });
  await agent.ask("Has it started?");
  expect(told(model)).toMatch(/has NOT run.*approved this call, and it has started/s);
  expect(turns()).toHaveLength(3);
});

describe("a grandchild that waits for a person", () => {
  async function waiting(step) {
    const [clock, pay] = [manualClock(), manualTool("pay", { needsApproval: true, timeoutMs: 999 * HOUR })];
    const all = await family(
      {
        desk: { subagents: ["team"], script: bySteps(spawn("team")) },
        team: { subagents: ["clerk"], script: bySteps(spawn("clerk")) },
        clerk: { tools: [pay], messaging: {}, script: bySteps(step) },
      },
      { clock },
    );
    await all.root.ask("Go.");
    await all.news.next("outgoing");
    return { ...all, clock };
  }

  test("has the time of an approval added to its task's, and no more", async () => {
    const { root, news, clock, states } = await waiting(call("pay"));
    await pass(clock, 72 * HOUR, 12 * HOUR);
    await root.approve({ callId: (await news.next("approval")).callId, approved: true });
    await pass(clock, 23 * HOUR);
    expect(await states()).toEqual(["running"]);
    await pass(clock, 2 * HOUR);
    expect(await states()).toEqual(["failed"]);
  });

  test.each([
    [call("pay"), "waiting for a person's approval of pay"],
    [call("ask_user", { question: "Which card?" }), "waiting for the user's answer to: Which card?"],
  ])("shows so in the root's task, for its model to read", async (step, progress) => {
    const { root } = await waiting(step);
    expect((await root.status()).tasks).toMatchObject([{ progress }]);
  });
});

describe("while a question is open", () => {
  async function asked(question, ...later) {
    const script = bySteps(call("ask_user", { question: "Well?", ...question }), ...later);
    const started = await start({ messaging: {}, router: false, script });
    await started.agent.send("Book it.");
    await until(async () => (await started.agent.status()).questions);
    return started;
  }

  test("a request for data does not answer it", async () => {
    const { agent, idle } = await asked({}, "Asked.", '{"title":"Dinner"}');
    await idle();
    const { data } = await agent.ask("Give this chat a title.", { output: z.object({ title: z.string() }) });
    expect([data, (await agent.status()).questions]).toMatchObject([
      { title: "Dinner" },
      [{ text: "Well?" }],
    ]);
  });

  test.each([
    [{ strategy: "preempt" }],
    [{ context: { priority: "urgent" } }],
    [PARALLEL],
    [{ strategy: "record" }],
  ])("for a secret, a message with %j is withheld too", async (options) => {
    const { agent, news, model, idle } = await asked({ secret: true });
    await idle();
    await agent.ask("482913", options);
    await agent.ask(ALERT);
    expect(told(model)).toContain("withheld this message");
    expect(JSON.stringify([news.all, model.requests])).not.toContain("482913");
  });

  test("an answer that is withdrawn unread halts the work, so the model awaits no result in vain", async () => {
    const step = manualStep();
    const { agent, news, model } = await asked({}, (request) =>
      /^Hello/.test(last(request)) ? "Hi." : step(request),
    );
    await step.asked;
    await agent.send("At seven.", { id: "answer" });
    await news.next("input", { id: "answer" });
    await agent.interrupt({ withdraws: "answer" });
    expect((await news.settled("answer")).status).toBe("interrupted");
    await until(async () => (await agent.status()).state === "idle");
    await agent.ask("Hello.");
    expect(told(model)).toMatch(/At seven.*\[Halted]/s);
  });
});

test.each([[{ strategy: "record" }], [{ strategy: "queue", waitMs: HOUR }]])(
  "a rewind past a summary does not bring back events with %j that were replaced unread",
  async (options) => {
    const script = { turn: ok, summary: () => "Notes." };
    const { agent, model } = await start({ script, router: false, limits: { contextTokens: 2000 } });
    for (const value of [1, 2, 3]) await agent.send({ ...reading(`reading ${value}`), ...options });
    await agent.ask("Start.");
    for (const id of "abcdefgh") await agent.ask("word ".repeat(300), { id });
    expect(told(model)).not.toContain("reading");
    await agent.rewind({ before: "a" });
    await agent.ask("Again.");
    expect(told(model).match(/reading \d/g)).toEqual(["reading 3"]);
  },
);

test.each(["cancel", "preempt", "parallel"])(
  "a verdict of %s settles its event once, if a full queue is read just before it applies",
  async (verdict) => {
    const [turn, first] = [manualStep(), manualStep()];
    const ask = call("ask_user", { question: "Which?", options: ["Red", "Blue"] });
    const script = { turn: bySteps(ask, turn), side: ok, router: [first, "record", verdict] };
    const { agent, news } = await start({ script, messaging: {}, limits: { queueSize: 3 } });
    await agent.send("Work.");
    await turn.asked;
    for (const text of ["One.", "Two."]) await agent.send(text);
    const { id } = await agent.send("Three.");
    await until(() => news.of("usage").filter(({ purpose }) => purpose === "router").length === 2);
    first.answer("preempt");
    await news.next("verdict", { id });
    turn.answer("Done.");
    await news.settled((await agent.send(ALERT)).id);
    expect(news.of("settled").filter((each) => each.id === id)).toMatchObject([{ status: "answered" }]);
  },
);
