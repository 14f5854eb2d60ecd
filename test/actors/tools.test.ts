import { defineTool } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { call, calls, manualStep, manualTool, start, until } from "../support/harness.ts";

const echo = ({ messages }) => messages.at(-1).text;
const tool = (run, options) => defineTool({ name: "work", description: "Works.", run, ...options });
const resultOf = async (work, step = call("work"), options = {}) =>
  (await (await start({ tools: [work], script: [step, echo], ...options })).agent.ask("Go.")).text;

describe("a call that cannot run tells the model why", () => {
  test.each([
    ["an unknown tool", call("no such.tool"), /no tool "no such\.tool".*The tools are: work/],
    ["a missing argument", call("work", {}), /Invalid arguments\. count: .*expected number/],
    [
      "arguments cut short",
      { ...call("work", '{"count":'), truncated: true },
      /cut short by your output limit/,
    ],
    ["arguments that are no object", call("work", "[1]"), /not a JSON object/],
    ["a refinement that throws", call("work", { count: 13 }), /unlucky/],
  ])("%s", async (_, step, message) => {
    const run = vi.fn();
    const count = z.number().refine(async (value) => value !== 13 || Promise.reject(new Error("unlucky")));
    expect(await resultOf(tool(run, { input: z.object({ count }) }), step)).toMatch(message);
    expect(run).not.toHaveBeenCalled();
  });
});

const circular = {};
circular.self = circular;

test.each([
  ["text", () => "plain", "plain"],
  ["nothing", () => {}, "(no output)"],
  ["a map, a set and a bigint", () => new Map([["a", new Set([1n])]]), '{"a":["1"]}'],
  ["a cycle", () => circular, expect.stringMatching(/succeeded, but its result has no JSON form/)],
  ["half a character", () => "a\ud83d", "a\ufffd"],
  ["an error", () => Promise.reject(new Error("broke")), "Error: broke"],
  ["a throw of something else", () => Promise.reject({ status: 500 }), 'Error: {"status":500}'],
  ["a throw before its first await", () => JSON.parse("{"), expect.stringMatching(/^Error: .*JSON/)],
])("a tool that ends in %s gives the model a legal result", async (_, run, text) => {
  expect(await resultOf(tool(run))).toEqual(text);
});

test("a long result keeps both its ends", async () => {
  const text = await resultOf(
    tool(() => `start${"x".repeat(1000)}end`),
    undefined,
    { limits: { resultChars: 10 } },
  );
  expect(text).toBe("start\n… (998 characters left out) …\nxxend");
});

test("a tool gets its parsed input, and who it works for", async () => {
  const input = z.object({ day: z.string().transform((day) => day.length), unit: z.string().default("C") });
  const work = manualTool("work", { input });
  const { agent, news } = await start({
    name: "a b.c",
    tools: [work],
    script: [call("work", { day: "Monday" })],
  });
  await agent.send("Go.", { metadata: { tenant: "acme" } });
  const { callId } = await news.next("tool");
  expect(work.runs[0]).toMatchObject({
    input: { day: 6, unit: "C" },
    context: { callId, address: { kind: "assistant", name: "a b.c" }, metadata: { tenant: "acme" } },
  });
});

test("a tool that runs out of time is aborted, and a success after that still wakes the agent", async () => {
  const clock = manualClock();
  const work = manualTool("work", { timeoutMs: 2000, stubborn: true });
  const { agent, news } = await start({ clock, tools: [work], script: [call("work"), echo, echo] });
  const asked = agent.ask("Go.");
  const run = await work.started();
  await clock.advance(2000);
  expect([(await asked).text, run.signal.aborted]).toEqual([
    expect.stringMatching(/timed out after 2 s/),
    true,
  ]);
  run.resolve("paid");
  expect((await until(() => news.of("reply")[1])).text).toContain('"paid"');
});

test("an aborted tool that never returns is given up, so that the agent can leave memory", async () => {
  const clock = manualClock();
  const work = manualTool("work", { stubborn: true });
  const { agent, news } = await start({ clock, tools: [work], script: [call("work")] });
  await agent.send("Go.");
  await work.started();
  await news.settled((await agent.interrupt()).id);
  await clock.advance(600_000);
  await news.next("tool", { status: "unknown" });
  await until(() => clock.advance(10_000).then(() => clock.pending().length === 0));
});

test("a turn that never replies fails at the step limit, and the agent goes on", async () => {
  const script = ({ messages }) => (messages.at(-1).text === "Hi." ? "Hello." : call("work"));
  const { agent, turns, news } = await start({
    tools: [tool(() => "again")],
    script,
    limits: { stepsPerTurn: 3 },
  });
  expect(await agent.ask("Go.")).toEqual({
    status: "failed",
    text: expect.stringMatching(/limits\.stepsPerTurn/),
  });
  expect([turns().length, news.of("error")[0].code]).toEqual([3, "step_limit"]);
  expect((await agent.ask("Hi.")).text).toBe("Hello.");
});

describe("background tasks", () => {
  async function waiting(input, options) {
    const job = manualTool("job", { background: true });
    const report = ({ messages }) =>
      messages
        .slice(5)
        .map(({ text }) => text)
        .join("\n");
    const started = await start({
      tools: [job],
      router: false,
      script: [calls("job", "job"), call("wait_tasks", input), report],
      ...options,
    });
    const asked = started.agent.ask("Go.");
    await started.news.next("tool", { name: "wait_tasks" });
    return { ...started, job, text: async () => (await asked).text };
  }

  test("wait_tasks waits for all, and their results follow it", async () => {
    const { job, text, agent } = await waiting({});
    job.runs[1].reject(new Error("second broke"));
    await until(async () => (await agent.status()).tasks.some(({ state }) => state === "failed"));
    job.runs[0].resolve("first done");
    expect(await text()).toMatch(/"failed".*"completed".*second broke.*first done.*2 new events/s);
  });

  test("wait_tasks can wait for any", async () => {
    const { job, text } = await waiting({ until: "any" });
    job.runs[0].resolve("first done");
    expect(await text()).toMatch(/"running".*"completed".*first done/s);
  });

  test("wait_tasks gives way to a message", async () => {
    const { agent, text } = await waiting({});
    await agent.send("Hello?");
    expect(await text()).toMatch(/"running".*"running".*Hello\?/s);
  });

  test("wait_tasks ends at a preempt, and does not become a task", async () => {
    const { agent, text } = await waiting({});
    await agent.interrupt("First this.", { strategy: "preempt" });
    expect(await text()).toBe(
      "The runtime ended the wait early, because of a new message or a halt.\nFirst this.",
    );
    expect((await agent.status()).tasks.map(({ name }) => name)).toEqual(["job", "job"]);
  });

  test("wait_tasks ends when its time is up", async () => {
    const clock = manualClock();
    const { text } = await waiting({ timeoutSeconds: 3 }, { clock });
    await clock.advance(3000);
    expect(await text()).toMatch(/"running".*"running"/s);
  });

  test("a task that runs out of time fails, and wakes the agent", async () => {
    const clock = manualClock();
    const job = manualTool("job", { background: true });
    const { agent, news } = await start({ clock, tools: [job], script: [call("job"), "Started.", echo] });
    await agent.ask("Go.");
    await clock.advance(24 * 3_600_000);
    expect((await until(() => news.of("reply")[1])).text).toMatch(/timed out/);
    expect((await agent.status()).tasks).toMatchObject([{ state: "failed" }]);
  });

  test("cancel_task says when there is no such task, and when it has ended", async () => {
    const job = tool(() => "done", { background: true });
    const cancel = ({ messages }) => ({
      calls: [messages[1].calls[0].id, "nothing"].map((task) => ({ name: "cancel_task", input: { task } })),
    });
    const { agent, news } = await start({ tools: [job], script: [call("work"), cancel, "Ok."] });
    await agent.ask("Go.");
    expect(
      news.of("tool").filter(({ name, status }) => name === "cancel_task" && status !== "started"),
    ).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ status: "ok", text: expect.stringMatching(/already ended: completed/) }),
        expect.objectContaining({ status: "error", text: expect.stringMatching(/no task "nothing"/) }),
      ]),
    );
  });

  test("the notices of a chatty tool merge into one event, which keeps the newest", async () => {
    const [job, think] = [manualTool("job", { background: true }), manualStep()];
    const { agent, news } = await start({
      tools: [job],
      script: [call("job"), think, echo],
      limits: { resultChars: 20 },
    });
    await agent.send("Go.");
    await think.asked;
    for (let line = 0; line < 50; line++) job.runs[0].context.notify(`line ${line}`);
    think.answer("Started.");
    const { text } = await until(() => news.of("reply")[1]);
    expect(text).toMatch(/^\[Event\].*earlier notices dropped.*line 48\\nline 49"$/s);
  });

  test("only the last twenty that ended stay listed", async () => {
    const job = tool(() => "done", { background: true });
    const script = ({ messages }) => (messages.length === 1 ? calls(...Array(25).fill("work")) : "Ok.");
    const { agent } = await start({ tools: [job], script });
    await agent.ask("Go.");
    expect((await agent.status()).tasks.map(({ state }) => state)).toEqual(Array(20).fill("completed"));
  });
});

test.each([
  [{ name: "has space" }, /name: expected 1 to 64/],
  [{ readonly: true }, /Unrecognized key: "readonly"/],
  [{ input: z.string() }, /not the schema of an object/],
  [{ input: z.object({ when: z.date() }) }, /cannot be described to a model.*Date/],
  [{ input: "object" }, /input: expected a schema/],
])("defineTool refuses bad options, and names the fault (%#)", (options, message) => {
  expect(() => tool(() => {}, options)).toThrow(message);
});
