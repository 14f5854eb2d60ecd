import { createRuntime, memoryBus, reliableModel } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { sleep } from "../../base/clock.ts";
import { call, manualStep, pass, until } from "../support/harness.ts";

const CALL_MS = 1000;
const range = (count) => Array.from({ length: count }, (_, index) => index);

/** A server on a manual clock, whose calls take a second. `admits` says whether it takes one more. */
function server({ admits = () => true, status = 429, ...options } = {}) {
  const state = { clock: manualClock(), open: 0, most: 0, refused: 0, started: [] };
  const generate = async ({ messages, clock, signal }) => {
    if (!admits(state)) {
      state.refused++;
      throw Object.assign(new Error("Busy."), { status, headers: { "retry-after": "1" } });
    }
    state.most = Math.max(state.most, ++state.open);
    state.started.push(messages.at(-1).text);
    await sleep(clock, messages[0].text === "long" ? 600_000 : CALL_MS, signal).finally(() => state.open--);
    return { text: "Ok.", calls: [] };
  };
  const model = reliableModel({ generate }, options);
  const { clock } = state;
  const call = (text, fields) =>
    model.generate({
      ...{ purpose: "turn", instructions: "", messages: [{ role: "user", text }], tools: [], clock },
      ...{
        signal: new AbortController().signal,
        deadline: clock.now() + 3_600_000,
        onText() {},
        onRetry() {},
      },
      ...fields,
    });
  /** The time on the clock that the work takes. */
  async function time(work) {
    const begin = clock.now();
    let end;
    const done = work.finally(() => (end = clock.now()));
    while (end === undefined) await pass(clock, 100);
    await done;
    return end - begin;
  }
  return Object.assign(state, { model, call, time });
}

describe("a burst takes at most 1.25 times the server's own minimum, and nothing fails, if that takes", () => {
  test.each([
    [2000, 50],
    [300, 10],
    [20, 1],
  ])("%i calls, %i at once", async (count, atOnce) => {
    const provider = server({ admits: ({ open }) => open < atOnce });
    const ms = await provider.time(Promise.all(range(count).map((index) => provider.call(`${index}`))));
    expect(ms).toBeLessThanOrEqual((1.25 * CALL_MS * count) / atOnce);
    expect(provider.refused).toBeLessThan(100);
  });

  test("1,000 calls, 200 in each five seconds", async () => {
    const used = new Map();
    const admits = ({ clock }) => {
      const window = Math.floor(clock.now() / 5000);
      used.set(window, (used.get(window) ?? 0) + 1);
      return used.get(window) <= 200;
    };
    const provider = server({ admits });
    expect(
      await provider.time(Promise.all(range(1000).map((index) => provider.call(`${index}`)))),
    ).toBeLessThanOrEqual(1.25 * 21_000);
  });
});

test("a burst adapts to a 503 too, but not to one that comes at random", async () => {
  let count = 0;
  const full = server({ status: 503, admits: ({ open }) => open < 20 });
  const flaky = server({ status: 503, admits: () => ++count % 10 !== 0 });
  const burst = (provider) =>
    provider.time(Promise.all(range(640).map((index) => provider.call(`${index}`))));
  expect(await burst(full)).toBeLessThanOrEqual(1.25 * 32_000);
  expect(full.refused).toBeLessThan(300);
  expect(await burst(flaky)).toBeLessThanOrEqual(13_000);
});

test("one 429 does not leave everyone waiting behind a long call", async () => {
  let count = 0;
  const provider = server({ admits: () => ++count !== 2 });
  provider.call("long");
  expect(await provider.time(Promise.all([provider.call("a"), provider.call("b")]))).toBeLessThan(6000);
});

test("the limit rises again when the server takes more", async () => {
  let atOnce = 4;
  const provider = server({ admits: ({ open }) => open < atOnce });
  const burst = Promise.all(range(1000).map((index) => provider.call(`${index}`)));
  await pass(provider.clock, 10_000, 100);
  atOnce = 100;
  await provider.time(burst);
  expect(provider.most).toBe(64);
});

test.each([
  ["our own", () => true, 1.2],
  ["the server's", ({ open }) => open < 50, 3],
])(
  "behind 2,000 background calls at %s limit, a person's call is hardly slower",
  async (_, admits, factor) => {
    const provider = server({ admits });
    for (const index of range(2000)) provider.call(`${index}`, { background: true, tenant: `${index}` });
    for (const _ of range(8)) {
      await pass(provider.clock, 700, 100);
      expect(await provider.time(provider.call("Hi."))).toBeLessThanOrEqual(factor * CALL_MS);
    }
  },
);

test("people cannot starve background work", async () => {
  const provider = server({ concurrency: 1 });
  const calls = [
    provider.call("first"),
    provider.call("background", { background: true }),
    ...range(20).map(() => provider.call("person")),
  ];
  await provider.time(Promise.all(calls));
  expect(provider.started.indexOf("background")).toBe(8);
});

test.each([
  ["user", false],
  ["system", true],
])(
  "work for a %s event is background: %s, down to its sub-agents and their reports",
  async (type, background) => {
    const spawn = call("spawn_agent", { agent: "kid", task: "Do it." });
    const [boss, kid] = [scriptedModel([spawn, "Waiting.", "Done."]), manualStep()];
    const agents = [
      { name: "boss", model: boss, subagents: ["kid"] },
      { name: "kid", model: scriptedModel([kid]) },
    ];
    const runtime = await createRuntime({ agents, bus: memoryBus() });
    onTestFinished(() => runtime.close());
    await runtime.agent("boss", "one").ask({ source: { type }, content: "Go." });
    const asked = await kid.asked;
    kid.answer("Did it.");
    await until(() => boss.requests[2]);
    expect([...boss.requests, asked]).toMatchObject(Array(4).fill({ background, tenant: "boss/one" }));
  },
);

describe("agents that share a model", () => {
  async function order(events, definition) {
    const provider = server({ concurrency: 1 });
    const agents = [{ name: "a", model: provider.model, ...definition }];
    const runtime = await createRuntime({
      agents,
      bus: memoryBus(),
      clock: provider.clock,
      limits: { closeMs: 0 },
    });
    onTestFinished(() => runtime.close());
    for (const [index, event] of events.entries()) {
      const agent = runtime.agent("a", `${index}`);
      await agent.send(event);
      await until(async () => (await agent.status()).state === "thinking");
    }
    await pass(provider.clock, CALL_MS * events.length, 100);
    return provider.started.map((text) => /\w+$/.exec(text)[0]).join(" ");
  }

  test("serve a person ahead of background events", async () => {
    const job = { source: { type: "system" }, content: "job" };
    expect(await order([job, job, job, "person"])).toBe("job person job job");
  });

  test("serve their tenants in turn", async () => {
    const events = ["big", "big", "big", "big", "small", "small"].map((tenant) => ({
      content: tenant,
      metadata: { tenant },
    }));
    expect(await order(events, { tenant: ({ metadata }) => metadata.tenant })).toBe(
      "big big small big small big",
    );
  });
});
