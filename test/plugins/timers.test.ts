import { createRuntime, defineAgent, defineTool, memoryBus, timerTools } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readDuration, readTime } from "../../base/time/reading.ts";
import { catchUp, hoursSchema, nextRun, readCron } from "../../base/time/recurrence.ts";
import { describeBuses } from "../support/buses.ts";
import { bySteps, family, last, spawn } from "../support/family.ts";
import { call, manualStep, manualTool, pass, peek, start, until } from "../support/harness.ts";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const fired = (news) => news.of("input").filter(({ event }) => event.type === "timer.trigger");

async function timing(input, { clock = manualClock(), timezone, ...options } = {}) {
  const definition = {
    clock,
    tools: timerTools({ timezone }),
    script: bySteps(call("set_timer", { note: "Stretch.", ...input }), last),
    ...options,
  };
  const started = await start(definition);
  const { text } = await started.agent.ask("Remind me.");
  return { ...started, clock, text, definition: { ...definition, bus: started.bus } };
}

test.each([
  ["2s", 2000],
  ["45d", 45 * DAY],
  ["90 minutes", 90 * MINUTE],
  [" 1H 30M ", 90 * MINUTE],
  ["1.5 hours", 90 * MINUTE],
  ["in 1 hour and 30 mins.", 90 * MINUTE],
  ["PT90M", 90 * MINUTE],
  ["PT1.5H", 90 * MINUTE],
  ["P1DT2H", 26 * HOUR],
  ["２ｓ", 2000],
])("%j is a length of time", (text, ms) => expect(readDuration(text)).toBe(ms));

test.each([
  ["90", /no unit/],
  ["2 months", /ambiguous/],
  ["P1M", /ambiguous/],
  ["1,5 hours", /no length/],
  ["-5m", /no length/],
  ["0s", /no length/],
  ["soon", /no length/],
  ["99999d", /ten years/],
])("%j is refused, with the cause", (text, cause) => expect(() => readDuration(text)).toThrow(cause));

test("a cron list may have spaces, and a time of day the seconds that SQL gives it", () => {
  expect(readCron("0 9, 17 * * 1, 3")).toBe("0 9,17 * * 1,3");
  expect(hoursSchema.parse({ from: "22:00:00", to: "7 am", timezone: "UTC" }).from).toBe("22:00");
});

test.each([
  "2030-07-01T09:00",
  "2030-07-01 9:00:00",
  "2030-07-01t13:00z",
  "2030-07-01T15:00:00+02:00",
  "2030-07-01T08:00-0500",
])("%j is nine in New York", (text) =>
  expect(readTime(text, "America/New_York")).toBe(Date.UTC(2030, 6, 1, 13)),
);

test.each([
  [{ at: "2029-12-31T23:00Z" }, /in the past\. It is now .*2029-12-31T19:00:00-05:00/],
  [{ at: "01/02/2030" }, /ambiguous.*ISO 8601/],
  [{ at: "2030-06-01" }, /no time of day/],
  [{ at: "2030-02-30T09:00" }, /not a real date/],
  [{ at: "2030-06-01T09:00+53:00" }, /no real offset/],
  [{ at: "2030-03-10T02:30" }, /clocks go forward/],
  [{ at: "2030-11-03T01:30" }, /occurs twice.*-04:00 or .*-05:00/],
  [{ at: "2030-06-01T09:00", timezone: "CST" }, /names no one time zone/],
  [{ in: "1h", at: "2030-06-01T09:00" }, /ambiguous/],
  [{ cron: "61 * * * *" }, /no cron pattern/],
  [{ every: "10ms" }, /too often/],
  [{}, /Say when/],
])("set_timer tells the model what is wrong with %j", async (input, cause) => {
  expect((await timing(input, { timezone: "america/new_york" })).text).toMatch(cause);
});

describeBuses("a timer", (createBus) => {
  test("outlives a halt and a restart, and fires once with two workers, as the agent's own note", async () => {
    const { agent, runtime, definition } = await timing(
      { in: "1s", every: null },
      { bus: createBus(), clock: manualClock(Date.now()) },
    );
    await agent.interrupt();
    await runtime.close();
    const workers = [
      await start({ ...definition, clock: undefined }),
      await start({ ...definition, clock: undefined }),
    ];
    await until(async () => (await workers[0].agent.history()).at(-1).text === "Ok.");
    await workers[0].agent.ask("Well?");
    const events = (await workers[0].agent.history()).filter(({ role }) => role === "event");
    expect(events.map(({ text }) => text)).toEqual(["Stretch."]);
    expect(workers.flatMap(({ turns }) => turns().map(last)).join()).toMatch(
      /source: your timer \w+\nYour own note: "Stretch\."/,
    );
  });
});

test("an agent with the timer tools is told the time with each event, and never in its instructions", async () => {
  const { agent, clock, turns } = await timing(
    { in: "1h" },
    { timezone: ({ address }) => address.name === "alice" && "Asia/Kolkata" },
  );
  await clock.advance(MINUTE);
  await agent.ask("Again.");
  expect(
    turns()
      .at(-1)
      .messages.filter(({ role }) => role === "user")
      .map(({ text }) => text),
  ).toEqual([
    expect.stringMatching(/^Remind me\.\n\n\[Time\] Tuesday 2030-01-01T05:30:00\+05:30 \(Asia\/(Kolk|Calc)/),
    expect.stringMatching(/^Again\.\n\n\[Time\] Tuesday 2030-01-01T05:31:00/),
  ]);
  expect(turns().map(({ instructions }) => instructions)).toEqual(["", "", ""]);
});

test("a timer 30 days out fires on day 30, and the agent is out of memory until then", async () => {
  const { clock, news, bus } = await timing({ in: "30d" });
  await pass(clock, 30 * DAY - 1, 10 * DAY);
  expect([fired(news), await (await peek(bus)).askOwner("assistant.alice", {}), clock.pending()]).toEqual([
    [],
    undefined,
    [1],
  ]);
  await pass(clock, 1);
  expect(fired(news)).toMatchObject([{ event: { context: { due: "2030-01-31T00:00:00+00:00" } } }]);
});

test.each([
  ["30 2 * * *", "2026-03-07", ["2026-03-07", "2026-03-08", "2026-03-09"]],
  ["30 1 * * *", "2026-10-31", ["2026-10-31", "2026-11-01", "2026-11-02"]],
])("%j in New York runs once on each day around a change of clocks", async (cron, from, days) => {
  const { clock, news } = await timing(
    { cron, timezone: "America/New_York" },
    { clock: manualClock(Date.parse(`${from}T05:00Z`)) },
  );
  await pass(clock, 2.5 * DAY, 30 * MINUTE);
  expect(fired(news).map(({ event }) => [event.context.due.slice(0, 10), event.context.late])).toEqual(
    days.map((day) => [day, undefined]),
  );
});

test("every minute in Vienna, across the repeated hour, the next run is always later than now", () => {
  const recurrence = { cron: "* * * * *", timezone: "Europe/Vienna" };
  for (let now = Date.parse("2025-10-25T23:50:20Z"); now < Date.parse("2025-10-26T02:10Z"); now += MINUTE) {
    expect(nextRun(recurrence, now)).toBeGreaterThan(now);
    expect(nextRun(recurrence, now)).toBeLessThanOrEqual(now + 61 * MINUTE);
  }
});

test("a job that ends within its own second, or a clock that wakes 1 ms early, gives one run", async () => {
  const real = manualClock();
  const early = { ...real, after: (ms, callback) => real.after(ms > 1 ? ms - 1 : ms, callback) };
  const { news } = await timing({ cron: "* * * * *" }, { clock: early });
  await pass(real, 3 * MINUTE + 5000, 1000);
  expect(fired(news).map(({ event }) => event.context.due.slice(14, 19))).toEqual([
    "01:00",
    "02:00",
    "03:00",
  ]);
  expect(catchUp({ cron: "* * * * *", timezone: "UTC" }, MINUTE, MINUTE + 200)).toEqual({
    missed: 0,
    next: 2 * MINUTE,
  });
});

test.each([{ every: "5m" }, { cron: "*/5 * * * *" }])(
  "after 11 hours down, %j catches up once, marked late",
  async (input) => {
    const { runtime, clock, definition } = await timing(input);
    await runtime.close();
    await clock.advance(11 * HOUR);
    const { news, agent } = await start(definition);
    await until(async () => (await agent.history()).at(-1).text === "Ok.");
    await pass(clock, 5 * MINUTE);
    const events = (await agent.history())
      .filter(({ role }) => role === "event")
      .map(({ event }) => event.context);
    expect(events).toEqual([
      { due: "2030-01-01T00:05:00+00:00", late: true, missed: 131 },
      { due: "2030-01-01T11:05:00+00:00" },
    ]);
    expect(news.of("error")).toEqual([]);
  },
);

test("a busy agent has one run of a timer waiting, and is told how many it missed", async () => {
  const think = manualStep();
  const { agent, clock, news } = await timing(
    { every: "1m" },
    { script: bySteps(call("set_timer", { every: "1m", note: "A." }), "Set.", think) },
  );
  await agent.send("Work.");
  await think.asked;
  await pass(clock, 5 * MINUTE, MINUTE);
  think.answer("Done.");
  await pass(clock, 2, 1);
  await pass(clock, MINUTE);
  expect(fired(news).map(({ event }) => event.context.missed)).toEqual([undefined, 4]);
});

test("timers can be listed and cancelled, and there is a limit", async () => {
  const set = call("set_timer", { in: "1h", note: "A." });
  const cancel = (request) => call("cancel_timer", { timer: JSON.parse(last(request))[0].id });
  const { clock, news } = await timing(
    {},
    { limits: { timers: 1 }, script: bySteps(set, set, call("list_timers"), cancel, call("list_timers")) },
  );
  await pass(clock, 2 * HOUR);
  const results = news
    .of("tool")
    .filter(({ status }) => status !== "started")
    .map(({ text }) => text);
  expect([results.slice(1), fired(news)]).toEqual([
    [expect.stringMatching(/limits\.timers/), expect.stringMatching(/T01:00:00.*"A\."/), "Cancelled.", "[]"],
    [],
  ]);
});

test("a sub-agent's timers end with it", async () => {
  const clock = manualClock();
  const worker = { tools: timerTools(), script: bySteps(call("set_timer", { every: "1m", note: "A." })) };
  const { root, states, models } = await family(
    { boss: { subagents: ["worker"], script: bySteps(spawn("worker")) }, worker },
    { clock },
  );
  await root.ask("Go.");
  await until(async () => (await states())[0] === "completed");
  await pass(clock, 3 * MINUTE, MINUTE);
  expect(models.worker.requests).toHaveLength(2);
});

describe("a declared schedule", () => {
  const morning = {
    name: "morning",
    cron: "0 9 * * *",
    timezone: "Europe/Vienna",
    content: "Brief the user.",
  };

  test("reaches an agent that nobody has written to, once with two workers, as an instruction", async () => {
    const options = {
      clock: manualClock(),
      bus: memoryBus(),
      schedules: [{ ...morning, to: "alice" }],
      script: () => "Ok.",
    };
    const workers = [await start(options), await start(options)];
    await pass(options.clock, DAY, HOUR);
    expect(workers.flatMap(({ turns }) => turns().map(last))).toEqual([
      '[Event] source: system\nBrief the user.\nContext: {"due":"2030-01-01T09:00:00+01:00"}',
    ]);
  });

  test("is taken up by agents at rest, and follows its definition from one deploy to the next", async () => {
    const options = { clock: manualClock(), bus: memoryBus(), script: () => "Ok." };
    const counts = [];
    for (const schedules of [undefined, [morning], [{ ...morning, cron: "0 9,10 * * *" }], [], [morning]]) {
      const { agent, runtime, news } = await start({ ...options, schedules });
      if (!schedules) await agent.ask("Hi.");
      await pass(options.clock, DAY, HOUR);
      counts.push(fired(news).length);
      await runtime.close();
    }
    expect(counts).toEqual([0, 1, 2, 0, 1]);
  });

  test("that is deployed while an old worker has the agent starts when that has gone", async () => {
    const options = { clock: manualClock(), bus: memoryBus(), script: () => "Ok." };
    const old = await start(options);
    await old.agent.ask("Hi.");
    const { news } = await start({ ...options, schedules: [morning] });
    await pass(options.clock, 5 * MINUTE, MINUTE);
    await old.runtime.close();
    await pass(options.clock, DAY, 30 * MINUTE);
    expect(fired(news)).toHaveLength(1);
  });

  test("that is wrong is refused when it is defined", () => {
    const define = (schedule) => () =>
      defineAgent({ name: "a", model: scriptedModel([]), schedules: [{ ...morning, ...schedule }] });
    expect(define({ cron: "0 9 31 2 *" })).toThrow(/schedules\.0\.cron/);
    expect(define({ timezone: "Mars/Olympus" })).toThrow(/names no one time zone/);
  });
});

describe("a heartbeat", () => {
  async function beating(script, heartbeat) {
    const clock = manualClock();
    const look = manualTool("look", { readOnly: true });
    const tools = [{ ...look, run: () => "All fine." }, manualTool("act"), ...timerTools()];
    const started = await start({
      clock,
      tools,
      heartbeat: { every: "30m", content: "Check the builds.", ...heartbeat },
      script: { turn: () => "Ok.", heartbeat: script },
    });
    await started.agent.ask("Hi.");
    return {
      ...started,
      clock,
      beats: () => started.model.requests.filter(({ purpose }) => purpose === "heartbeat"),
    };
  }

  test("with nothing to report for a day sends nothing, leaves no trace, and is not set off by its own calls", async () => {
    const { agent, clock, news, beats, transcript, idle } = await beating((request) =>
      last(request) === "All fine." ? "**HEARTBEAT_OK**" : call("look"),
    );
    await idle();
    await pass(clock, 1);
    const before = news.all.length;
    await pass(clock, DAY, 30 * MINUTE);
    expect([beats().length, new Set(news.all.slice(before).map(({ type }) => type))]).toEqual([
      96,
      new Set(["usage"]),
    ]);
    await agent.ask("Again.");
    expect(transcript().map(({ text }) => text)).toEqual(
      [/^Hi\./, /^Ok\.$/, /^Again\./].map((text) => expect.stringMatching(text)),
    );
  });

  test.each([
    ["finds something", "Build 7 is red.", /Check the builds\.\nContext: .*Build 7 is red/],
    ["must act", call("act"), /Check the builds\.\n\n\[Time/],
  ])("that %s wakes the agent", async (_, answer, text) => {
    const { clock, turns } = await beating([answer]);
    await pass(clock, 30 * MINUTE);
    expect(last(turns()[1])).toMatch(text);
  });

  test("is told the time, and gives way to a delete", async () => {
    const look = manualStep();
    const { agent, clock } = await beating([look]);
    await pass(clock, 30 * MINUTE);
    const request = await look.asked;
    await agent.delete();
    expect([last(request), request.signal.aborted]).toEqual([
      expect.stringMatching(/\[Time\] .*T00:30:00/),
      true,
    ]);
  });

  test("keeps to its active hours, and its check can skip the model or fail without ending it", async () => {
    const check = vi
      .fn()
      .mockReturnValueOnce(false)
      .mockRejectedValueOnce(new Error("no database"))
      .mockReturnValue(true);
    const { clock, beats, news } = await beating(() => "HEARTBEAT_OK", {
      check,
      activeHours: { from: "11pm", to: "1:00", timezone: "America/New_York" },
    });
    await pass(clock, 4 * HOUR - 1, 30 * MINUTE);
    expect(check).not.toHaveBeenCalled();
    await pass(clock, 1);
    await pass(clock, 12 * HOUR, 30 * MINUTE);
    expect([check.mock.calls.length, beats().length, news.of("error").length]).toEqual([4, 2, 1]);
  });
});

test("a runtime that closes leaves no timer running", async () => {
  const clock = manualClock();
  const agents = [
    {
      name: "a",
      model: scriptedModel([]),
      schedules: [{ name: "s", cron: "* * * * *", content: "Go.", to: "one" }],
    },
  ];
  const runtime = await createRuntime({ agents, bus: memoryBus(), clock });
  onTestFinished(() => runtime.close());
  await until(() => clock.pending().includes(MINUTE));
  await runtime.close();
  expect(clock.pending()).toEqual([]);
});

test("a tool cannot set a bad timer, or any once its call has ended", async () => {
  const work = manualTool("work");
  const { agent, news } = await start({ tools: [work], script: [call("work"), "Ok."] });
  await agent.send("Go.");
  const { context, resolve } = await work.started();
  const set = (more) => () => context.timers.set({ id: "a", at: 9e12, note: "A.", timezone: "UTC", ...more });
  expect(set({ at: Number.NaN })).toThrow(/at: /);
  expect(set({ repeat: { everyMs: 0 } })).toThrow(/repeat/);
  resolve("done");
  await news.next("reply");
  expect(set({})).toThrow(/Only a running call/);
});

test("an agent that a secret keeps in memory does not spin, however short its idleMs is", async () => {
  const clock = manualClock();
  const { agent } = await start({ clock, limits: { idleMs: 0 } });
  await agent.keepSecret({ id: "code", value: "4711" });
  await until(() => clock.pending()[0] === 0);
  await until(() => {
    if (clock.pending()[0] === 0) clock.next();
    return clock.pending()[0] === 1000;
  });
});

test("the model can list and cancel a tool's timer only if that is not private", async () => {
  const clock = manualClock();
  const arm = defineTool({
    name: "arm",
    description: "Sets two timers.",
    run(_, { timers, now }) {
      const timer = { at: now() + HOUR, note: "Check.", timezone: "UTC" };
      timers.set({ ...timer, id: "hidden" });
      timers.set({ ...timer, id: "shown", private: false });
    },
  });
  const cancel = (timer) => call("cancel_timer", { timer });
  const script = bySteps(call("arm"), call("list_timers"), cancel("hidden"), cancel("shown"));
  const { agent, news, transcript } = await start({ clock, script, tools: [arm, ...timerTools()] });
  await agent.ask("Go.");
  const [, listed, hidden, shown] = transcript().filter(({ role }) => role === "tool");
  expect(JSON.parse(listed.text).map(({ id }) => id)).toEqual(["shown"]);
  expect([hidden.text, shown.text]).toEqual([expect.stringContaining("There is no timer"), "Cancelled."]);
  await pass(clock, HOUR);
  await until(() => fired(news)[0]);
  expect(fired(news).map(({ event }) => event.timer)).toEqual(["hidden"]);
});

test("a copy of the timer tools keeps the time line", async () => {
  const tools = timerTools().map((tool) => ({ ...tool, needsApproval: true }));
  const { agent } = await start({ tools, script: last });
  expect((await agent.ask("Hello.")).text).toMatch(/^Hello\.\n\n\[Time\] [^\n]+$/);
});

test("a timer that is set twice for the same past time fires twice", async () => {
  const clock = manualClock();
  const arm = defineTool({
    name: "arm",
    description: "Sets a timer that is due.",
    run: (_, { timers }) => timers.set({ id: "due", at: 0, note: "Check.", timezone: "UTC" }),
  });
  const script = (request) => (last(request) === "Go." ? call("arm") : "Ok.");
  const { agent, news, idle } = await start({ clock, script, tools: [arm] });
  for (const index of [0, 1]) {
    await agent.ask("Go.");
    await news.settled((await until(() => fired(news)[index])).id);
    await idle();
    await pass(clock, 1);
  }
  expect(fired(news)).toHaveLength(2);
});
