import { memoryBus } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test, vi } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { bySteps, last } from "../support/family.ts";
import { call, calls, deferred, manualTool, mortal, peek, start, until } from "../support/harness.ts";

const WATCHERS = ["onCreate", "onReset", "onDelete", "onTurnStart", "onTurnEnd", "onInterrupt", "afterTool"];

describeBuses("hooks", (createBus) => {
  test("tell of an agent's whole life, each thing once, with two workers", async () => {
    const [heard, work] = [[], manualTool("work")];
    const hear =
      (name) =>
      ({ status, mode, metadata }) =>
        void heard.push([name, status ?? mode, metadata.tenant].filter(Boolean).join(" "));
    const options = {
      bus: createBus(),
      tools: [work],
      hooks: Object.fromEntries(WATCHERS.map((name) => [name, hear(name)])),
    };
    const script = (request) => (last(request) === "Work." ? call("work") : `${request.messages.length}`);
    const [{ agent }] = [await start({ ...options, script }), await start({ ...options, script })];
    const asked = agent.ask("Work.", { metadata: { tenant: "t" } });
    (await work.started()).resolve("done");
    await asked;
    await agent.send("Work.");
    await work.started(1);
    await agent.reset();
    expect((await agent.ask("Count.")).text).toBe("1");
    expect((await agent.history())[0].text).toBe("Work.");
    await agent.delete();
    expect(heard).toEqual(
      [
        "onCreate",
        "onTurnStart",
        "afterTool ok",
        "onTurnEnd answered",
        "onTurnStart",
        "onInterrupt halt",
        "onTurnEnd interrupted",
        "afterTool aborted",
        "onReset",
        "onTurnStart",
        "onTurnEnd answered",
        "onDelete",
      ].map((each) => `${each} t`),
    );
  });

  test("an approval waits out of memory and across a restart, and the call has one run and one result", async () => {
    const pay = manualTool("pay", { needsApproval: ({ amount }) => amount > 10 });
    const options = {
      bus: createBus(),
      tools: [pay],
      limits: { idleMs: 0 },
      router: false,
      script: bySteps(call("pay", { amount: 50 })),
    };
    const first = await start(options);
    await first.agent.send("Pay.", { id: "pay" });
    const { callId, ...approval } = await first.news.next("approval");
    expect(approval).toMatchObject({ name: "pay", arguments: '{"amount":50}' });
    const spy = await peek(options.bus);
    await until(async () => !(await spy.askOwner("assistant.alice", {})));
    await first.runtime.close();

    const { agent, transcript } = await start(options);
    expect([(await agent.status()).calls, pay.runs]).toMatchObject([
      [{ id: callId, approval: { reason: "pay needs approval." } }],
      [],
    ]);
    await Promise.allSettled([1, 2].map(() => agent.approve({ callId, approved: true })));
    (await pay.started()).resolve("paid");
    await agent.ask("Pay.", { id: "pay" });
    expect([
      transcript()
        .slice(2)
        .map(({ text }) => text),
      pay.runs.length,
    ]).toEqual([["paid"], 1]);
    await expect(agent.approve({ callId, approved: true })).rejects.toThrow(/not waiting for approval/);
  });
});

describe("a call that waits for approval", () => {
  async function pending(options) {
    const [pay, look] = [manualTool("pay"), manualTool("look")];
    const hooks = { beforeTool: ({ name }) => (name === "pay" ? { ask: "It costs money." } : undefined) };
    const started = await start({
      hooks,
      tools: [pay, look],
      router: false,
      script: bySteps(calls("pay", "look")),
      ...options,
    });
    await started.agent.send("Pay.");
    const { callId } = await started.news.next("approval", { reason: "It costs money." });
    (await look.started()).resolve("seen");
    return { ...started, pay, callId };
  }

  test.each([
    [
      "is refused",
      ({ agent, callId }) => agent.approve({ callId, approved: false, reason: "Too much." }),
      /not allowed.*"Too much\."/,
    ],
    [
      "is not decided in a week",
      ({ news }, clock) => news.next("tool", { status: "ok" }).then(() => clock.advance(7 * 86_400_000)),
      /Nobody decided/,
    ],
    ["is halted", ({ agent }) => agent.interrupt(), /never started/],
  ])("never runs if it %s", async (_, act, text) => {
    const clock = manualClock();
    const waiting = await pending({ clock });
    await act(waiting, clock);
    expect([(await waiting.news.next("tool", { status: "skipped" })).text, waiting.pay.runs]).toEqual([
      expect.stringMatching(text),
      [],
    ]);
  });

  test("can be approved behind a full queue", async () => {
    const { agent, pay, callId } = await pending({ limits: { queueSize: 2 } });
    for (let count = 0; count < 5; count++) await agent.send("More.");
    await agent.approve({ callId, approved: true });
    await pay.started();
  });

  test("does not run in a side session", async () => {
    const peekAt = manualTool("peek", { readOnly: true, needsApproval: true });
    const { agent } = await start({
      tools: [peekAt],
      script: { turn: () => deferred().promise, side: [call("peek"), last] },
    });
    await agent.send("Go.");
    expect([(await agent.ask("Aside?", { strategy: "parallel" })).text, peekAt.runs]).toEqual([
      expect.stringMatching(/needs approval/),
      [],
    ]);
  });
});

test.each([
  ["denies", () => ({ deny: "Not on Sundays." }), /Not on Sundays/],
  ["throws", () => JSON.parse("{"), /check .* failed/],
  ["returns something else", () => false, /check .* failed/],
])("a call does not run if beforeTool %s", async (_, beforeTool, text) => {
  const work = manualTool("work");
  const { agent } = await start({ hooks: { beforeTool }, tools: [work], script: [call("work"), last] });
  expect([(await agent.ask("Go.")).text, work.runs]).toEqual([expect.stringMatching(text), []]);
});

test("the first model call waits for onCreate, and a hook that hangs or throws is only reported", async () => {
  const clock = manualClock();
  const hooks = {
    onCreate: vi.fn(() => deferred().promise),
    onTurnEnd: () => Promise.reject(new Error("my bug")),
  };
  const { agent, news, turns } = await start({ clock, hooks, script: ["Ok."] });
  const asked = agent.ask("Hi.");
  await until(() => hooks.onCreate.mock.calls[0]);
  expect(turns()).toEqual([]);
  await clock.advance(30_000);
  expect((await asked).status).toBe("answered");
  await until(() => news.of("error")[1]);
  expect(
    news
      .of("error")
      .map(({ message }) => message)
      .join(),
  ).toMatch(/within 30 s.*my bug/);
});

test("a hook whose worker dies is called again, with the same id", async () => {
  const life = mortal(memoryBus());
  const onTurnEnd = vi.fn().mockReturnValueOnce(deferred().promise);
  await (await start({ bus: life, hooks: { onTurnEnd }, script: ["Ok."] })).agent.ask("Hi.");
  await until(() => onTurnEnd.mock.calls[0]).then(life.kill);
  await start({ bus: life.bus, hooks: { onTurnEnd } });
  const [{ id, text }] = await until(() => onTurnEnd.mock.calls[1]);
  expect([id, text]).toEqual([onTurnEnd.mock.calls[0][0].id, "Ok."]);
});

test("a crash during beforeTool does not let a repeatable call past its approval, and the person is told of it", async () => {
  const life = mortal(memoryBus());
  const pay = manualTool("pay", { idempotent: true, needsApproval: true });
  const beforeTool = vi.fn().mockReturnValueOnce(deferred().promise);
  const options = { tools: [pay], hooks: { beforeTool }, messaging: {}, script: bySteps(call("pay")) };
  const first = await start({ ...options, bus: life });
  await first.agent.send("Pay.");
  await first.news.next("state", { state: "tool-running" }).then(life.kill);
  const { agent } = await start({ ...options, bus: life.bus });
  expect([(await until(async () => (await agent.inbox())[0])).text, pay.runs]).toEqual([
    expect.stringMatching(/approval is needed for pay/),
    [],
  ]);
});
