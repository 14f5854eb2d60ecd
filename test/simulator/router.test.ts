import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { route } from "../../machines/routing.ts";
import { routerCases, scoreRouter } from "../../simulator/router/index.ts";
import { manualStep, manualTool, start, until } from "../support/harness.ts";
import { oracle } from "../support/oracle-router.ts";

const router = (script) => scriptedModel({ router: script });
const byId = (id) => routerCases.find((each) => each.id === id);
const labelled = (...labels) => routerCases.filter(({ label }) => labels.includes(label));
const promptOf = ({ purpose, instructions, messages, tools, maxTokens }) => ({
  purpose,
  instructions,
  messages,
  tools,
  maxTokens,
});

describe("the cases", () => {
  test("are 160 or more, distinct, and cover each label in each language", () => {
    expect(routerCases.length).toBeGreaterThanOrEqual(160);
    for (const key of ["id", "message"])
      expect(new Set(routerCases.map((each) => each[key])).size).toBe(routerCases.length);
    for (const label of ["cancel", "preempt", "queue", "parallel"])
      for (const language of ["en", "zh"])
        expect(labelled(label).filter((each) => each.language === language).length).toBeGreaterThan(14);
  });

  test("all get past the rules that come before the router", () => {
    const context = { steps: 1 };
    const ruleFor = (content) =>
      route(
        { type: "user.input", source: { type: "user" }, content },
        { state: "tool-running", context, hasRouter: true },
      ).rule;
    expect(ruleFor("Stop!")).toBe("stop-word");
    expect(routerCases.filter(({ message }) => ruleFor(message) !== "router")).toEqual([]);
  });
});

describe("the scorer's prompt is the runtime's", () => {
  async function scorersPrompt(routerCase) {
    const model = router(["queue"]);
    await scoreRouter({ model, cases: [routerCase] });
    return promptOf(model.requests[0]);
  }
  const asked = (model, index = 0) =>
    until(() => model.requests.filter(({ purpose }) => purpose === "router")[index]);
  const callsOf = ({ calls }) => ({
    calls: calls.map((call) => ({ name: call.name, input: call.arguments })),
  });

  test.each(["en-report-3", "en-research-6", "zh-video-3"])(
    "while it writes or runs calls: %s",
    async (id) => {
      const { work, message } = byId(id);
      const tools = work.calls.map(({ name }) => manualTool(name));
      const turn = [work.writing ? manualStep() : callsOf(work)];
      const { agent, model, turns } = await start({ tools, script: { turn, router: [manualStep()] } });
      await agent.send(work.requests[0]);
      await Promise.all([until(() => turns()[0]), ...tools.map((tool) => tool.started())]);
      await agent.send(message);
      expect(promptOf(await asked(model))).toEqual(await scorersPrompt(byId(id)));
    },
  );

  test("while a call waits at the gate", async () => {
    const { work, message } = byId("en-contract-3");
    const step = manualStep();
    const script = { turn: [step], router: [manualStep(), manualStep()] };
    const { agent, model, news } = await start({ tools: [manualTool("send_email")], script });
    await agent.send(work.requests[0]);
    await step.asked;
    await agent.send("This holds the gate.");
    await asked(model);
    step.answer(callsOf(work));
    await news.next("state", { state: "tool-running" });
    await agent.send(message);
    expect(promptOf(await asked(model, 1))).toEqual(await scorersPrompt(byId("en-contract-3")));
  });
});

describe("scoreRouter", () => {
  const total = routerCases.length;

  test("gives an oracle full marks, however it dresses its word", async () => {
    const score = await scoreRouter({
      model: oracle(({ label }) => `<think>queue?</think> **${label.toUpperCase()}**.`),
    });
    expect(score.exact).toMatchObject({ count: total, total, high: 1 });
    expect(score.accuracy.low).toBeCloseTo(total / (total + 3.84));
    expect(score.missedStops.cases).toEqual([]);
  });

  test("counts another accepted verdict as correct, but not as exact", async () => {
    const score = await scoreRouter({ model: oracle((each) => each.alsoAccepted[0] ?? each.label) });
    const plain = routerCases.filter(({ alsoAccepted }) => alsoAccepted.length === 0);
    expect([score.accuracy.count, score.exact.count]).toEqual([total, plain.length]);
  });

  test("lists each stop that a router which always queues misses", async () => {
    const score = await scoreRouter({ model: router(() => "queue") });
    expect(score.missedStops.cases.map(({ id }) => id)).toEqual(
      labelled("cancel", "preempt").map(({ id }) => id),
    );
    expect(score.missedStops.count).toBe(score.missedStops.total);
    expect(score.confusion.cancel).toEqual({
      cancel: 0,
      preempt: 0,
      queue: labelled("cancel").length,
      parallel: 0,
      record: 0,
      failed: 0,
    });
    expect(score.accuracy.high).toBeLessThan(0.35);
  });

  test("takes a preempt for a cancel as wrong, but not as a missed stop, and scores languages apart", async () => {
    const model = oracle(({ language, label }) => (language === "zh" ? "preempt" : label));
    const { languages, missedStops } = await scoreRouter({ model });
    expect([languages.en.high, missedStops.count]).toEqual([1, 0]);
    expect(languages.zh.high).toBeLessThan(0.5);
  });

  test("scores errors, non-verdicts and slow answers as failures, and times all but the errors", async () => {
    const clock = manualClock();
    const after = (ms, text) => () => new Promise((resolve) => clock.after(ms, () => resolve(text)));
    const model = router([
      () => Promise.reject(new Error("Down.")),
      after(100, "cancel, I think"),
      after(10_001, "cancel"),
      after(300, "cancel"),
    ]);
    const scoring = scoreRouter({ model, clock, cases: labelled("cancel").slice(0, 4) });
    await until(() => clock.pending().length === 6);
    await clock.advance(10_000);
    const score = await scoring;
    expect(score.results.map(({ failure }) => failure?.kind)).toEqual([
      "error",
      "no-verdict",
      "timeout",
      undefined,
    ]);
    expect(score).toMatchObject({
      confusion: { cancel: { cancel: 1, failed: 3 } },
      failures: { error: 1, "no-verdict": 1, timeout: 1 },
      missedStops: { count: 3, total: 4 },
      latencyMs: { p50: 300, p95: 10_000 },
    });
    expect(model.requests[2].signal.aborted).toBe(true);
  });

  test("starts no more cases once onResult has thrown", async () => {
    const model = router(() => "queue");
    const onResult = () => {
      throw new Error("Disk full.");
    };
    await expect(scoreRouter({ model, concurrency: 2, onResult })).rejects.toThrow("Disk full.");
    await new Promise(setImmediate);
    expect(model.requests.length).toBe(2);
  });

  test.each([{ cases: [] }, { concurrency: 0 }, { routerMs: Number.NaN }])("refuses %j", async (options) => {
    await expect(scoreRouter({ model: router([]), ...options })).rejects.toMatchObject({
      code: "invalid_config",
    });
  });
});
