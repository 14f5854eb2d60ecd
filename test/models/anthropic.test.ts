// Real agents and the real client, on the strict server.
import OpenAI from "openai";
import { fallbackModel, memoryBus, openaiModel } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { call, calls, manualTool, start, until } from "../support/harness.ts";
import { claudeOn, linesOf, THINKING } from "./anthropic-rig.ts";
import { modelOn, serve } from "./responses-rig.ts";

async function setUp({ options, ...definition } = {}) {
  const rig = await serve();
  const boot = (model = claudeOn(rig.server, options)) => start({ model, router: false, ...definition });
  /** The messages of the request with this index, once it has come. */
  const lines = async (index) => (await rig.nth(index)) && linesOf(rig.server.requests[index]);
  return { ...rig, boot, lines };
}

const thinks = (reasoning, reply) => ({
  reasoning,
  ...(typeof reply === "string" ? { text: reply } : reply),
});

test("signed thinking goes back with its calls, after a restart too, and a failed result is flagged", async () => {
  const [good, bad] = [manualTool("good"), manualTool("bad")];
  const { boot, answer, lines } = await setUp({
    tools: [good, bad],
    bus: memoryBus(),
    options: { params: THINKING },
  });
  const first = await boot();
  const asking = first.agent.ask("Work.");
  await answer(0, thinks("plan", { text: "On it.", ...calls("good", "bad") }));
  (await good.started()).resolve("fine");
  (await bad.started()).reject(new Error("broken"));
  await answer(1, thinks("check", "Done."));
  expect(await asking).toMatchObject({ text: "Done." });
  await first.runtime.close();
  await (await boot()).agent.send("Thanks.");

  expect(await lines(2)).toEqual([
    "user: Work.",
    "assistant: (plan) | On it. | call good | call bad",
    expect.stringMatching(/^user: result fine \| error .*broken/),
    "assistant: (check) | Done.",
    "user: Thanks.",
  ]);
});

test.each([
  ["resolve", "late", "user: result late"],
  ["reject", new Error("broken"), expect.stringMatching(/^user: error .*broken/)],
])("preempt: the call stays open, and its outcome (%s) comes under its id", async (end, value, last) => {
  const slow = manualTool("slow");
  const { boot, answer, lines, nth } = await setUp({ tools: [slow] });
  const { agent, news } = await boot();
  const asking = agent.ask("Work.");
  await answer(0, call("slow"));
  await slow.started();
  await agent.interrupt("The time?", { strategy: "preempt" });
  await answer(1, "Noon.");
  await news.next("reply");
  slow.runs[0][end](value);
  await answer(2, "Done.");

  expect(await asking).toMatchObject({ text: "Done." });
  expect(await lines(2)).toEqual([
    "user: Work.",
    "assistant: call slow",
    "user: running | The time?",
    "assistant: Noon.",
    last,
  ]);
  expect((await nth(2)).messages.at(-1).late.results).toMatchObject([
    { callId: slow.runs[0].context.callId },
  ]);
});

test("cancel: the call ends, and is not called a failure", async () => {
  const slow = manualTool("slow");
  const { boot, answer, lines } = await setUp({ tools: [slow] });
  const { agent } = await boot();
  await agent.send("Work.");
  await answer(0, call("slow"));
  await slow.started();
  await agent.interrupt("Never mind.", { strategy: "cancel" });

  expect((await lines(1)).at(-1)).toMatch(/^user: result No result.*aborted.*Never mind\.$/s);
});

test("queue: the message follows the result in one user message", async () => {
  const slow = manualTool("slow");
  const { boot, answer, lines } = await setUp({ tools: [slow] });
  const { agent } = await boot();
  await agent.send("Work.");
  await answer(0, call("slow"));
  await slow.started();
  await agent.send({ content: "Also this.", strategy: "queue" });
  await until(async () => (await agent.status()).waiting.length > 0);
  slow.runs[0].resolve("fine");

  expect((await lines(1)).at(-1)).toBe("user: result fine | Also this.");
});

test("parallel: a side session is legal, and the main turn keeps its thinking", async () => {
  const slow = manualTool("slow");
  const { boot, answer, lines } = await setUp({ tools: [slow], options: { params: THINKING } });
  const { agent } = await boot();
  await agent.send("Work.");
  await answer(0, thinks("plan", call("slow")));
  await slow.started();
  const asking = agent.ask({ content: "The time?", strategy: "parallel" });
  await answer(1, thinks("clock", "Noon."));
  expect(await asking).toMatchObject({ text: "Noon." });
  slow.runs[0].resolve("fine");

  expect((await lines(2))[1]).toBe("assistant: (plan) | call slow");
});

async function waiting(input) {
  const [job, clock] = [manualTool("job", { background: true }), manualClock()];
  const rig = await setUp({ tools: [job], clock });
  const { agent, news } = await rig.boot();
  await agent.send("Work.");
  await rig.answer(0, call("job"));
  await rig.answer(1, thinks("idle", call("wait", input)));
  await news.next("tool", { name: "wait_tasks", status: "started" });
  return { ...rig, job, agent, clock };
}

test("Claude's wait lasts until a result is ready, and both are answered in the next request", async () => {
  const { job, lines, server } = await waiting({ timeout_seconds: 99_999 });
  job.runs[0].resolve("late");

  expect((await lines(2)).slice(2)).toEqual([
    "user: running",
    "assistant: (idle) | call wait",
    expect.stringMatching(/^user: result .*completed.* \| result late$/),
  ]);
  expect(server.requests[2].messages[3].content[1].input).toEqual({ timeout_seconds: 99_999 });
});

test("a wait ends at its timeout, with the call still open", async () => {
  const { clock, lines, asked } = await waiting({ timeout_seconds: 5 });
  await until(() => clock.pending().includes(5000));
  expect(asked).toHaveLength(2);
  await clock.advance(5000);

  expect((await lines(2)).at(-1)).toMatch(/^user: result .*"running"/);
});

test("a wait ends at an interrupt", async () => {
  const { agent, lines } = await waiting({});
  await agent.interrupt("The time?", { strategy: "preempt" });

  expect((await lines(2)).at(-1)).toMatch(/^user: result .* \| The time\?$/);
});

test("a wait with nothing running is answered at once", async () => {
  const { boot, answer, lines } = await setUp({ tools: [manualTool("slow")] });
  await (await boot()).agent.send("Work.");
  await answer(0, call("wait"));

  expect(await lines(1)).toEqual([
    "user: Work.",
    "assistant: call wait",
    expect.stringMatching(/^user: (error|result) /),
  ]);
});

test("an agent's own tool named wait is called as such, and calls get placeholders", async () => {
  const wait = manualTool("wait", { background: true });
  const { boot, answer, lines } = await setUp({ tools: [wait] });
  await (await boot()).agent.send("Work.");
  await answer(0, call("wait"));

  expect((await lines(1)).at(-1)).toMatch(/^user: result Started in the background/);
  await wait.started();
});

const MODELS = {
  claude: (server) => claudeOn(server, { params: THINKING }),
  "another Claude": (server) => claudeOn(server, { params: THINKING, model: "other" }),
  "Claude without async tools": (server) => claudeOn(server, { asyncTools: false }),
  chat: ({ baseURL, apiKey }) => openaiModel({ client: new OpenAI({ baseURL, apiKey }), model: "test" }),
  responses: (server) => modelOn(server, { asyncTools: true }),
};
const others = Object.keys(MODELS).slice(1);

test.each([
  ["claude", "claude"],
  ...others.flatMap((other) => [
    ["claude", other],
    [other, "claude"],
  ]),
])("a task that %s began and waited for is answered once, after a restart, to %s", async (before, after) => {
  const job = manualTool("job", { background: true, idempotent: true });
  const { server, boot, answer, nth } = await setUp({ tools: [job], bus: memoryBus() });
  const first = await boot(MODELS[before](server));
  const asking = first.agent.ask("Work.");
  await answer(0, thinks("plan", { text: " \n", ...call("job") }));
  await answer(1, thinks("idle", call("wait", { timeout_seconds: 0 })));
  await answer(2, thinks("tell", "Started."));
  await asking;
  await first.runtime.close();
  const { news } = await boot(MODELS[after](server));
  (await job.started(1)).resolve("the outcome");
  await answer(3, "Done.");
  await news.next("reply", { text: "Done." });

  const { messages } = await nth(3);
  expect(messages.filter(({ text }) => text.includes("the outcome"))).toHaveLength(1);
  expect(JSON.stringify(server.requests[3]).includes("plan")).toBe(before === after);
  if (after === "claude") expect(linesOf(server.requests[3]).at(-1)).toBe("user: result the outcome");
});

test.each(["chat", "responses"])(
  "Claude takes over from its fallback on %s in the middle of a turn",
  async (other) => {
    const step = manualTool("step");
    const { server, boot, answer, nth, lines } = await setUp({ tools: [step] });
    const { agent } = await boot(fallbackModel([MODELS.claude(server), MODELS[other](server)]));
    const asking = agent.ask("Work.");
    (await nth(0)).reject(new Error("down"));
    await answer(1, thinks("foreign", call("step")));
    (await step.started()).resolve("fine");
    await answer(2, "Done.");
    await asking;
    await agent.send("More.");

    expect(await lines(2)).toEqual(["user: Work.", "assistant: call step", "user: result fine"]);
    await nth(3);
    expect(server.requests.slice(2).map(({ thinking }) => thinking)).toEqual([undefined, THINKING.thinking]);
  },
);

test("thinking from before a summary is left out, and thinking from after it goes back", async () => {
  const { server, boot, asked, lines } = await setUp({ limits: { contextTokens: 6000 } });
  const { agent } = await boot();
  const hasSummary = ({ messages }) => messages[0].text.startsWith("[Summary]");
  for (let round = 0; asked.filter(hasSummary).length < 2; round++) {
    let over = false;
    void agent.ask(`${round} ${"word ".repeat(300)}`).then(() => (over = true));
    await until(() => {
      for (const each of asked) each.resolve(thinks(hasSummary(each) ? "after" : "before", "The gist."));
      return over;
    });
  }

  const replies = (await lines(server.requests.length - 1)).filter((line) => line.startsWith("assistant"));
  expect([...new Set(replies)]).toEqual(["assistant: The gist.", "assistant: (after) | The gist."]);
});

test("each request reads all of the one before from the cache, even after a step with many calls", async () => {
  const look = manualTool("look");
  const { boot, answer } = await setUp({ tools: [look], instructions: "Be kind. ".repeat(600) });
  const { agent, news } = await boot();
  for (const [index, reply] of [
    thinks("plan", calls(...Array(15).fill("unknown"))),
    "Done.",
    "Welcome.",
  ].entries()) {
    if (index !== 1) await agent.send("Go on.");
    await answer(index, reply);
    if (index === 1) await news.next("reply");
  }
  await until(() => news.of("usage").length === 3);

  const [first, second, third] = news.of("usage");
  expect(first).toMatchObject({ cachedTokens: 0, cacheWriteTokens: first.inputTokens });
  expect([second.cachedTokens, third.cachedTokens]).toEqual([first.inputTokens, second.inputTokens]);
  expect(third.inputTokens).toBeGreaterThan(second.inputTokens);
});

test.each([
  ["", true],
  ['{"path":"/tm', true],
  ['{"path":"/tmp"', false],
])("a call whose input stops at %j never runs", async (input, truncated) => {
  const erase = manualTool("erase");
  const { boot, answer, lines } = await setUp({ tools: [erase] });
  await (await boot()).agent.send("Work.");
  await answer(0, { ...call("erase", input), truncated });

  expect((await lines(1)).at(-1)).toMatch(/^user: error .*cut short/);
  expect(erase.runs).toEqual([]);
});
