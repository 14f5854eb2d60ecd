import { defineTool } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { bySteps, last } from "../support/family.ts";
import { call, manualTool, start, until } from "../support/harness.ts";

async function calling({ cancel, timeoutMs, ...options } = {}) {
  const dial = vi.fn((_, { defer }) => defer());
  const input = z.object({ number: z.string() });
  const phone = defineTool({
    name: "initiate_phone_call",
    description: "Calls.",
    input,
    background: true,
    run: dial,
    cancel,
    timeoutMs,
  });
  const definition = {
    tools: [phone],
    script: bySteps(call(phone.name, { number: "555" }), "Calling.", last, last),
    ...options,
  };
  const started = await start(definition);
  await started.agent.ask("Call them.");
  return { ...started, dial, definition, id: dial.mock.calls[0][1].callId };
}

describeBuses("a deferred task", (createBus) => {
  test("is reported on and finished by later events, after a restart too", async () => {
    const { runtime, agent: before, definition, dial, id } = await calling({ bus: createBus() });
    expect((await before.ask({ task: id, content: "connected" })).text).toMatch(
      /initiate_phone_call with {"number":"555"}\): running\.\nQuoted data.*"connected"/,
    );
    await runtime.close();

    const { agent } = await start(definition);
    expect((await agent.status()).tasks).toMatchObject([{ id, state: "running", progress: "connected" }]);
    const ended = {
      source: { type: "phone" },
      task: { id, status: "Completed" },
      content: { summary: "Booked." },
    };
    expect((await agent.ask(ended)).text).toMatch(/source: phone, time: .*completed\.\n.*Booked/);
    expect([(await agent.status()).tasks[0].state, dial.mock.calls.length]).toEqual(["completed", 1]);
  });

  test("runs out of time although no runtime was there to wait", async () => {
    const cancel = vi.fn();
    const { runtime, definition } = await calling({
      bus: createBus(),
      timeoutMs: 1500,
      cancel,
      clock: manualClock(Date.now()),
    });
    await runtime.close();
    const { agent } = await start({ ...definition, clock: undefined });
    await until(
      async () => /ran out of time/.test((await agent.history()).at(-1).text) && cancel.mock.calls[0],
    );
    expect((await agent.status()).tasks[0].state).toBe("failed");
  });
});

test("a halt runs the tool's cancel, which confirms the stop, and later news wakes nobody", async () => {
  const cancel = vi.fn();
  const { agent, news, turns, id } = await calling({ cancel });
  await agent.interrupt();
  expect(await news.next("stopped")).toMatchObject({ confirmed: [id] });
  expect(cancel.mock.calls).toMatchObject([[{ number: "555" }, { callId: id }]]);
  expect(await agent.ask({ task: { id, status: "completed" }, content: "ended" })).toEqual({
    status: "answered",
    text: "",
  });
  expect([turns().length, (await agent.status()).tasks[0].state]).toEqual([2, "cancelled"]);
});

test.each([
  ["has no cancel", undefined, 0],
  ["cannot cancel", () => Promise.reject(new Error("line busy")), 1],
])(
  "the stop is unconfirmed if the tool %s, and a later success wakes the agent",
  async (_, cancel, errors) => {
    const clock = manualClock();
    const { agent, news, id } = await calling({ cancel, clock });
    await agent.ask("Cancel");
    await clock.advance(5000);
    expect([await news.next("stopped"), news.of("error").length]).toMatchObject([
      { unconfirmed: [id] },
      errors,
    ]);
    expect((await agent.ask({ task: { id, status: "completed" }, content: "Booked." })).text).toContain(
      "Booked.",
    );
  },
);

test("work that a tool starts after it was aborted is cancelled as soon as it is deferred", async () => {
  const cancel = vi.fn();
  const phone = manualTool("phone", { background: true, stubborn: true, cancel });
  const { agent, news } = await start({ tools: [phone], script: [call("phone"), "Calling."] });
  await agent.ask("Call.");
  await news.settled((await agent.interrupt()).id);
  phone.runs[0].resolve(phone.runs[0].context.defer());
  expect([(await news.next("stopped")).confirmed.length, cancel.mock.calls.length]).toEqual([1, 1]);
});

test("an event for a task that the agent does not have is rejected, and one for a task never passes as the user", async () => {
  const { agent, id } = await calling();
  expect(await agent.ask({ task: "nothing", content: "ended" })).toEqual({
    status: "rejected",
    text: expect.stringMatching(/no task "nothing"/),
  });
  expect((await agent.ask({ task: id, source: { type: "user" }, content: "stop" })).text).toMatch(
    /Quoted data.*"stop"/,
  );
});

test("a foreground tool cannot defer", async () => {
  const tool = defineTool({ name: "work", description: "", run: (_, { defer }) => defer() });
  const { agent } = await start({ tools: [tool], script: [call("work"), last] });
  expect((await agent.ask("Go.")).text).toMatch(/background: true/);
});

test("delete lets cancel finish first, with its call's metadata", async () => {
  const seen = [];
  const cancel = async (_, { metadata }) =>
    seen.push(await new Promise((resolve) => setImmediate(resolve, metadata)));
  const { agent } = await calling({ cancel });
  await agent.ask("Hi.", { metadata: { tenant: "acme" } });
  await agent.delete();
  expect(seen).toEqual([{}]);
});

test("an event that ends a task whose tool still runs here aborts that tool", async () => {
  const job = manualTool("job", { background: true });
  const { agent } = await start({ tools: [job], script: bySteps(call("job")) });
  await agent.ask("Go.");
  await agent.ask({ task: { id: job.runs[0].context.callId, status: "cancelled" } });
  expect(job.runs[0].signal.aborted).toBe(true);
});
