import { getShortestPaths } from "@xstate/graph";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, test, vi } from "vitest";
import { transition } from "xstate";
import { AgentActor } from "../../actors/agent/agent-actor.ts";
import { resolveLimits } from "../../actors/limits.ts";
import { KnownSecrets } from "../../base/masking/known-secrets.ts";
import { agentChart } from "../../machines/chart.ts";
import { awaitsApproval, isAtRest } from "../../machines/context.ts";
import { replayJournal } from "../../machines/journal/replay.ts";
import { deferred, manualTool } from "../support/harness.ts";
import { nameOf, transitionsOf } from "./transitions.ts";

const sabotage = vi.hoisted(() => ({ effect: undefined }));
vi.mock("../../actors/agent/effects.ts", async (original) => {
  const effects = Object.entries((await original()).EFFECTS);
  const unlessRemoved = (name, effect) => (agent, params) =>
    name === sabotage.effect || effect(agent, params);
  return {
    EFFECTS: Object.fromEntries(effects.map(([name, effect]) => [name, unlessRemoved(name, effect)])),
  };
});

// Each kind of timer has its own length, so that the clock can tell which are set.
const limits = resolveLimits({
  graceMs: 1000,
  routerMs: 2e9,
  modelMs: 3e9,
  toolMs: 4e9,
  taskMs: 4e9,
  recoveries: 99,
});
const EXPIRY = 1e9;

/** All of a snapshot that decides what can happen next. */
const abstract = ({ value, context }) =>
  JSON.stringify([
    value,
    context.queue.map(({ stage, note, event, wakeAt }) => [stage, note?.type, "expiresAt" in event, wakeAt]),
    context.calls
      .filter(({ phase }) => phase !== "over")
      .map(({ name, phase, task, remote, approval }) => [name, phase, task, !!remote, approval?.granted]),
    context.stop !== null,
    context.closing,
    context.parent !== null || context.deleting !== null,
  ]);

/** The events that the world could send now. Their ids are made up: the replay goes by position. */
function offers({ value, context }) {
  const { turn, queue, closing } = context;
  const [item] = queue;
  const call = context.calls.find(({ phase }) => phase !== "over");
  const busy = value === "thinking" || value === "tool-running";
  const event = {
    id: `event ${turn} ${value}`,
    type: "user.input",
    source: { type: "user" },
    content: "hello",
  };
  const done = (...names) => ({
    type: "model.done",
    turn,
    message: {
      type: "assistant",
      id: "m",
      text: "ok",
      calls: names.map((name) => ({ id: `c${turn}`, name, arguments: "{}" })),
    },
    traits: names.map((name) => ({ readOnly: false, repeatable: false, background: name === "job" })),
  });
  const when = (condition, ...events) => (condition ? events : []);
  const child = { kind: "test", name: "two", task: "Help." };
  const local = call && !call.remote;
  // Paths end where an agent gains a relative or is deleted: what follows involves other agents.
  if (context.parent || context.deleting || context.calls.some(({ remote }) => remote?.child)) return [];
  if (closing) return [{ type: "recovered" }];
  // Of an event that does not wake the agent, only the ways out of the queue are followed.
  if (item?.stage === "triage")
    return ["record", "queue", "preempt"].map((verdict) => ({ type: "router.done", id: item.id, verdict }));
  if (item?.wakeAt)
    return [
      { type: "alarm", now: item.wakeAt },
      { type: "withdraw", id: item.id },
    ];
  return [
    { type: "cancel", mode: "halt" },
    ...when(
      !item && !call,
      { type: "hold", event, stage: "queued", until: 4e9 },
      { type: "hold", event: { ...event, source: { type: "sensor" } }, stage: "triage", until: 4e9 },
    ),
    ...when(
      !item,
      { type: "metadata", patch: {} },
      { type: "cleared", crashes: 1 },
      { type: "resume" },
      { type: "created" },
      { type: "plugin.drop", id: "none" },
      { type: "plugin.put", record: { id: "c", type: "x", data: 1, when: "never" } },
    ),
    ...when(value === "idle" && !call && !item, { type: "adopted", parent: { ...child, depth: 1 } }),
    ...when(value === "interrupted" && !item && call?.phase !== "running", { type: "delete", id: "d" }),
    ...when(local && !item && call.phase === "running", {
      type: "tool.spawn",
      id: "child",
      remote: { deadline: 4e9, child, owner: call?.id },
      input: "{}",
    }),
    ...when(local && call.name === "job" && call.task && ["running", "stopping"].includes(call.phase), {
      type: "tool.deferred",
      id: call?.id,
      remote: { deadline: 4e9 },
    }),
    ...when(
      call?.remote && !item,
      { type: "task.news", id: call?.id, status: "completed", content: "done" },
      { type: "alarm", now: 5e9 },
    ),
    ...when(!isAtRest(value, context), { type: "closing" }, { type: "recovered" }),
    ...when(
      !item,
      { type: "cancel", mode: "cancel", event },
      { type: "cancel", mode: "preempt", event },
      { type: "queue", event },
      { type: "queue", event: { ...event, expiresAt: EXPIRY } },
      { type: "parallel", event },
      { type: "record", event, note: { type: "expired" } },
      ...when(busy, { type: "queue", event, awaitVerdict: true }),
    ),
    ...when(
      item?.stage === "routing",
      ...["cancel", "preempt", "queue", "parallel", "record", "failed"].map((verdict) => ({
        type: "router.done",
        id: item?.id,
        verdict,
      })),
    ),
    ...when(value === "thinking", done(), {
      type: "model.failed",
      turn,
      code: "model_failed",
      message: "no",
    }),
    ...when(value === "thinking" && !call, done("act"), done("job")),
    ...when(value === "interrupted", { type: "inbox.done" }),
    ...when(call?.phase === "starting", { type: "journal.done", calls: [call?.id] }),
    ...when(
      local && !item && (call?.phase === "running" || call?.phase === "stopping"),
      { type: "tool.done", id: call?.id, status: "ok", text: "done" },
      { type: "tool.done", id: call?.id, status: "error", text: "broke" },
    ),
    ...when(local && call.phase === "running", { type: "tool.progress", id: call?.id, text: "half" }),
    ...when(local && call.phase === "running" && !item, { type: "tool.notice", id: call?.id, text: "look" }),
    ...when(call?.task === "running", { type: "task.cancel", id: call?.id }),
    ...when(call?.phase === "starting" && !call.approval && !item, {
      type: "approval.needed",
      id: call?.id,
      reason: "?",
      deadline: 4e9,
    }),
    ...when(
      call && awaitsApproval(call),
      ...[true, false].map((approved) => ({ type: "approval.given", id: call?.id, approved, decider: {} })),
    ),
    ...when(
      value === "idle" && !call && !item,
      { type: "relay", news: { type: "question.ended", id: "q" } },
      { type: "inquiry.forward", id: "q", response: { text: "Yes." } },
    ),
    ...when(
      value === "idle" && !call && !item,
      { type: "reset" },
      { type: "rewind", calls: [], entries: [], outputs: [] },
    ),
    ...when(context.stop, { type: "grace.over" }),
  ];
}

/** Snapshots that abstract alike may differ in their ids, so a path is kept as positions among the offers. */
const numbered = (snapshot) => offers(snapshot).map((event, offer) => ({ ...event, offer }));

/** A path's events, and the snapshot that the pure chart ends in. */
function extend({ events, snapshot }, { offer }) {
  const event = offers(snapshot)[offer];
  let [next] = transition(agentChart, snapshot, event);
  if (!next.context.stop) [next] = transition(agentChart, next, { type: "erased", id: "d" });
  return { events: [...events, event], snapshot: next };
}

const empty = {
  events: [],
  snapshot: agentChart.resolveState({ value: "idle", context: { ...replayJournal([], 1).context, limits } }),
};

/**
 * Shortest paths cover the states. Each of them, followed by each event on offer there, covers the transitions.
 * The start of a path is a path too, so a check at the end of each is a check after every step.
 */
const findPaths = () =>
  getShortestPaths(agentChart, {
    input: limits,
    events: numbered,
    serializeState: abstract,
    limit: 20_000,
  }).flatMap(({ state, steps }) => {
    const start = steps.slice(1).reduce((path, { event }) => extend(path, event), empty);
    return numbered(state).map((last) => extend(start, last));
  });

/** The real actor, with real jobs. The test is the model, the tools, the clock and the inbox. */
function world(taken) {
  const clock = manualClock(0);
  const asked = [];
  const answer = (request) => asked[asked.push({ ...request, ...deferred() }) - 1].promise;
  const model = scriptedModel({ turn: answer, router: answer, side: answer });
  const tools = [
    manualTool("act", { stubborn: true }),
    manualTool("job", { stubborn: true, background: true }),
  ];
  const waiting = { inbox: [], journal: [] };
  const failures = [];
  const nothing = async () => {};
  let agent;

  function boot(restored) {
    agent = new AgentActor({
      kind: {
        definition: { name: "test", model, tools },
        limits,
        plugins: [],
        knownSecrets: new KnownSecrets(),
        telemetry: { observe() {} },
        clock,
        bus: { publish: nothing, schedule: nothing },
        inspect: (event) => event._transitions?.forEach((each) => void taken.add(nameOf(each))),
      },
      lease: { agent: "test.one", append: nothing, emit: nothing, emitDelta: nothing, erase: nothing },
      inbox: {
        ...{
          start: nothing,
          stop: nothing,
          resume: nothing,
          isEmpty: true,
          readFirst: nothing,
          readToUnrouted: () => false,
        },
        whenCurrent: (callback) => waiting.inbox.push(callback),
        caughtUp: () => new Promise((resolve) => waiting.journal.push(resolve)),
      },
      restored,
      onRest: nothing,
      onFailure: (error) => failures.push(error),
    });
    agent.start();
  }
  boot(replayJournal([], 100));

  const live = (jobs) => jobs.filter(({ signal, over }) => !signal.aborted && !over);
  const thinking = (purpose) => live(asked).filter((request) => request.purpose === purpose);
  const runs = () => tools.flatMap((tool) => tool.runs);
  const end = (job, how, value) => Object.assign(job, { over: true })[how](value);
  const callId = () => agent.context().calls.find(({ phase }) => phase !== "over").id;
  const run = () => runs().find(({ context }) => context.callId === callId());

  const acts = {
    "model.done": ({ message }) => end(thinking("turn")[0], "resolve", message),
    "model.failed": () => end(thinking("turn")[0], "reject", new Error("no")),
    "router.done": ({ verdict }) => end(thinking("router")[0], "resolve", verdict),
    "tool.done": ({ status }) => end(run(), status === "ok" ? "resolve" : "reject", "done"),
    "tool.notice": () => run().context.notify("look"),
    "tool.progress": () => run().context.progress("half"),
    "tool.deferred": () => end(run(), "resolve", run().context.defer()),
    "tool.spawn": (event) => agent.send({ ...event, remote: { ...event.remote, owner: callId() } }),
    "task.news": (event) => agent.send({ ...event, id: callId() }),
    "approval.needed": (event) => agent.send({ ...event, id: callId() }),
    "approval.given": (event) => agent.send({ ...event, id: callId() }),
    delete: (event) => [event, { type: "review" }].map(agent.send),
    "task.cancel": () => agent.send({ type: "task.cancel", id: callId() }),
    "inbox.done": () => waiting.inbox.splice(0).map((callback) => callback()),
    "journal.done": () => waiting.journal.splice(0).map((resolve) => resolve()),
    "grace.over": () => clock.advance(limits.graceMs),
    recovered() {
      const { value: state, context } = agent.actor.getSnapshot();
      agent.stop();
      boot({ ...replayJournal([], 100), state, context, trajectory: agent.trajectory });
    },
  };

  return {
    async act(event) {
      await (acts[event.type] ?? agent.send)(event);
      await new Promise(setImmediate);
    },
    observe: () => ({
      snapshot: abstract(agent.actor.getSnapshot()),
      turns: thinking("turn").length,
      routers: thinking("router").length,
      sides: thinking("side").length,
      tools: live(runs()).length,
      expiries: clock.pending().filter((ms) => ms > EXPIRY / 2 && ms <= EXPIRY).length,
      graces: clock.pending().filter((ms) => ms <= limits.graceMs).length,
      failures,
    }),
    stop() {
      agent.stop();
      model.assertDone();
      return live([...asked, ...runs()]).length + clock.pending().length;
    },
  };
}

function expected(snapshot) {
  const { queue, calls, stop } = snapshot.context;
  return {
    snapshot: abstract(snapshot),
    turns: snapshot.value === "thinking" ? 1 : 0,
    routers: queue.filter(({ stage }) => stage === "routing" || stage === "triage").length,
    sides: queue.filter(({ stage }) => stage === "aside").length,
    tools: calls.filter(({ phase, remote }) => phase === "running" && !remote).length,
    expiries: queue.filter(({ event, note }) => event.expiresAt && !note).length,
    graces: stop ? 1 : 0,
    failures: [],
  };
}

let paths;

async function replayAll() {
  paths ??= findPaths();
  const taken = new Set();
  for (const { events, snapshot } of paths) {
    const real = world(taken);
    for (const event of events) await real.act(event);
    expect(real.observe(), events.map(({ type }) => type).join(" > ")).toEqual(expected(snapshot));
    expect(real.stop()).toBe(0);
  }
  return taken;
}

describe("paths through the chart, replayed against the real actor", { tags: "integration" }, () => {
  test("take every transition, with exactly the right jobs alive after each step", {
    timeout: 240_000,
  }, async () => {
    sabotage.effect = undefined;
    const all = transitionsOf(agentChart).map(nameOf);
    expect([...(await replayAll())].sort()).toEqual(all.sort());
  });

  test.each([
    ["abortModel", "turns"],
    ["abortRouter", "routers"],
    ["abortSide", "sides"],
    ["abortTool", "tools"],
    ["forgetExpiry", "expiries"],
    ["endGrace", "graces"],
  ])("fail if the effect %s is removed", async (effect, jobs) => {
    sabotage.effect = effect;
    const failure = await replayAll().catch((error) => error);
    expect(failure.actual).toEqual({ ...failure.expected, [jobs]: failure.expected[jobs] + 1 });
  });
});

test("each of the four states lists its own transition for each strategy", () => {
  const table = Object.entries(agentChart.states).map(([name, state]) => [
    name,
    ...["cancel", "queue", "parallel", "record"].map(
      (type) => state.transitions.get(type)[0].target?.[0].key,
    ),
  ]);
  expect(table).toEqual([
    ["idle", "interrupted", "thinking", "thinking", undefined],
    ["thinking", "interrupted", undefined, undefined, undefined],
    ["tool-running", "interrupted", undefined, undefined, undefined],
    ["interrupted", undefined, undefined, undefined, undefined],
  ]);
});

test("the chart's config is plain JSON, with nothing that a statechart tool would miss", () => {
  const { context: _, ...config } = agentChart.config;
  expect(JSON.parse(JSON.stringify(config))).toEqual(config);
  expect(JSON.stringify(config)).not.toMatch(/"(invoke|after|always)"/);
});
