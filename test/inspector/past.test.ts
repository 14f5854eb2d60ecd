import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { transcriptOf } from "../../inspector/past/transcript.ts";
import { describeBuses } from "../support/buses.ts";
import { bySteps } from "../support/family.ts";
import { call, manualStep, manualTool, start } from "../support/harness.ts";
import { inspect } from "./inspect.ts";

const spoken = ({ transcript }) => transcript.messages.map(({ role, text }) => [role, text]);
const lanes = ({ timeline }) => timeline.spans.map(({ lane, label, status }) => `${lane} ${label} ${status}`);

test("each strategy shows on the timeline, and the trajectory is the model's, with its marks", async () => {
  const [search, cut, after] = [manualTool("search"), manualStep(), manualStep()];
  const script = { turn: [call("search"), cut, after, "All done."], router: ["preempt"], side: ["Noon."] };
  const { bus, agent, news, transcript } = await start({ script, tools: [search] });
  await agent.send("Search.");
  const run = await search.started();
  await agent.ask("What time is it?", { strategy: "parallel" });
  await agent.send("First this.");
  await cut.asked;
  await agent.interrupt("No, this.", { strategy: "preempt" });
  await after.asked;
  await agent.send("And this.", { strategy: "queue" });
  await news.next("input", { strategy: "queue", rule: "explicit" });
  run.resolve("Found it.");
  await news.next("tool", { status: "ok" });
  after.answer("Nearly.");
  await news.next("reply", { text: "All done." });

  const { view } = await inspect(bus);
  const now = await view();
  expect(spoken(now).slice(0, -1)).toEqual(transcript().map(({ role, text }) => [role, text]));
  expect(now.transcript.messages.flatMap(({ marks }) => marks)).toEqual(
    expect.arrayContaining(["placeholder", "background", "parallel", "batch of 2", "late result"]),
  );
  expect(
    now.timeline.arrivals.map(({ strategy, rule, verdict }) => `${rule} ${verdict ?? strategy}`),
  ).toEqual(["default queue", "explicit parallel", "router preempt", "explicit preempt", "explicit queue"]);
  expect(lanes(now)).toEqual([
    "thinking model ok",
    "tools search ok",
    "side What time is it? ok",
    "thinking model aborted",
    "thinking model ok",
    "thinking model ok",
  ]);
  const then = await view({ step: now.timeline.arrivals[4].step });
  expect(then.path).toEqual(["thinking", "interrupted", "thinking"]);
  expect(then.work.queue.items).toMatchObject([{ text: "And this.", state: "queued" }]);
  expect(then.work.tasks.items).toMatchObject([{ name: "search", state: "running" }]);
});

describeBuses("steps from before a snapshot", (createBus) => {
  test("are rebuilt from outputs, whether or not the agent was being watched", async () => {
    const clock = manualClock();
    const step = async (request) => {
      await news.next("input", { id: request.messages.at(-1).text });
      await clock.advance(10);
      return `Re: ${request.messages.at(-1).text}`;
    };
    const { bus, agent, news } = await start({ bus: createBus(), clock, script: step });
    const watching = await inspect(bus);
    for (let turn = 1; turn <= 40; turn++) {
      await agent.ask(`${turn}`, { id: `${turn}` });
      await clock.advance(10);
      await watching.view();
    }
    for (const { view } of [watching, await inspect(bus)]) {
      const [asked, answered, now] = [await view({ step: 2 }), await view({ step: 3 }), await view()];
      expect([asked.path.at(-1), answered.path.at(-1), answered.work]).toEqual([
        "thinking",
        "idle",
        undefined,
      ]);
      expect(spoken(asked).map(([, text]) => text)).toEqual(["1", "Re: 1", "2"]);
      expect(spoken(answered).at(-1)).toEqual(["assistant", "Re: 2"]);
      expect([now.usage.calls, now.transcript.pages, now.firstExact > 3]).toEqual([40, 4, true]);
      expect(spoken(await view({ page: 3 }))[0]).toEqual(["user", "1"]);
    }
  });
});

test("a failed model call ends its span and the turn, and timers are listed", async () => {
  const remind = manualTool("remind");
  const fails = () => Promise.reject(new Error("No model today."));
  const { bus, agent } = await start({ script: [call("remind"), fails], tools: [remind] });
  const asked = agent.ask("Remind me.");
  const run = await remind.started();
  await run.context.timers.set({
    id: "plants",
    timezone: "UTC",
    at: Date.UTC(2100, 0),
    note: "Water the plants.",
  });
  run.resolve("Set.");
  await asked;
  const { view } = await inspect(bus);
  const now = await view();
  expect(lanes(now)).toEqual(["thinking model ok", "tools remind ok", "thinking model error"]);
  expect(now.work.timers.items).toMatchObject([{ text: "Water the plants.", when: Date.UTC(2100, 0) }]);
});

test("a turn that fails before any model call shows its error", async () => {
  const { bus, agent } = await start({ script: ["Hi."], budget: { tokens: 1 } });
  await agent.ask("Hello.");
  await agent.ask("Again.");
  const now = await (await inspect(bus)).view();
  expect(now.timeline.arrivals.at(-1)).toMatchObject({ strategy: "error", rule: "budget_spent" });
  expect(lanes(now)).toEqual(["thinking model ok", "thinking model error"]);
});

test("a reset shows on the timeline, and the steps before it keep their trajectory", async () => {
  const { bus, agent } = await start({ script: () => "Hi." });
  await agent.ask("Hello.");
  await agent.reset();
  const { view } = await inspect(bus);
  const now = await view();
  const { step, strategy } = now.timeline.arrivals.at(-1);
  expect([strategy, spoken(now)]).toEqual(["reset", []]);
  expect(spoken(await view({ step: step - 1 }))[0]).toEqual(["user", "Hello."]);
});

test("what the runtime wrote is marked by its type, and a page may start with it", () => {
  const thought = { type: "thought", when: "waiting", text: "Hm." };
  const summary = { type: "summary", text: "So far.", replaces: 0, tasks: [] };
  const marks = transcriptOf([thought, summary], 0).messages.map((message) => message.marks);
  expect(marks).toEqual([["thought"], ["summary"]]);
  const entries = [thought, ...Array(25).fill(summary)];
  expect(transcriptOf(entries, 1).messages).toMatchObject([{ marks: ["thought"] }]);
});

test("a side session that hands its event back ends there", async () => {
  const search = manualTool("search");
  const { bus, agent } = await start({
    script: { turn: [call("search")], side: [call("hand_back")] },
    tools: [search],
  });
  await agent.send("Search.");
  await search.started();
  await agent.send("Book it.", { strategy: "parallel" });
  const { view } = await inspect(bus);
  await expect.poll(async () => lanes(await view())).toContain("side Book it. handed back");
});

test("a mark finds its step after a snapshot has renumbered it, though all steps have one time", async () => {
  const { bus, agent } = await start({ clock: manualClock(), script: () => "Hi." });
  for (let turn = 1; turn <= 10; turn++) await agent.ask(`${turn}`);
  const { view } = await inspect(bus);
  const then = await view({ step: (await view()).timeline.arrivals[5].step });
  while ((await view()).firstExact === 0) await agent.ask("Later.");
  const [same, before] = [await view({ from: then.mark }), await view({ from: then.mark, by: -1 })];
  expect([same.step < then.step, spoken(same)]).toEqual([true, spoken(then)]);
  expect(spoken(before).length).toBeLessThan(spoken(then).length);
  expect(await view({ from: "0-0-0" })).toMatchObject({ step: 0, isGone: true });
});

test("a call that outlives its time is still running, also in steps that are rebuilt", async () => {
  const [clock, slow] = [manualClock(), manualTool("slow", { stubborn: true })];
  const script = bySteps(call("slow"));
  const { bus, agent } = await start({ clock, script, tools: [slow], limits: { toolMs: 1000 } });
  const asked = agent.ask("Go.");
  const run = await slow.started();
  await clock.advance(1000);
  await asked;
  const { view, row } = await inspect(bus);
  expect(await row("assistant.alice")).toMatchObject({ status: "stopping", running: 1 });
  const { mark } = await view();
  await clock.advance(10);
  run.resolve("Late.");
  while ((await view()).firstExact === 0) await agent.ask("Later.");
  const then = await (await inspect(bus)).view({ from: mark });
  expect([then.status, then.work]).toEqual(["stopping", undefined]);
  expect(lanes(then)).toContain("tools slow finished anyway");
});

test("a task that reports its own cancellation is not taken to be stopping, in steps that are rebuilt", async () => {
  const [clock, work] = [manualClock(), manualTool("work", { background: true })];
  const { bus, agent, news } = await start({ clock, script: bySteps(call("work")), tools: [work] });
  await agent.send("Go.");
  const { context, resolve } = await work.started();
  resolve(context.defer());
  await news.next("reply");
  await agent.ask({ task: { id: context.callId, status: "cancelled" }, content: "They hung up." });
  await news.next("tool", { status: "aborted" });
  const { view } = await inspect(bus);
  const { mark } = await view();
  await clock.advance(10);
  while ((await view()).firstExact === 0) await agent.ask("Later.");
  const then = await (await inspect(bus)).view({ from: mark });
  expect([then.status, then.work]).toEqual(["idle", undefined]);
});
