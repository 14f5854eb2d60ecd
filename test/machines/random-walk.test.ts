// Walks the pure agent chart at random, and holds what each rule did against what the two charts declare.
import { isDeepStrictEqual } from "node:util";
import { agentChart, toolCallChart } from "safepoint";
import { beforeAll, expect, test, vi } from "vitest";
import { enqueueActions, initialTransition, transition } from "xstate";
import { CAUSES, EFFECTS, RULES } from "../../machines/actions.ts";
import { factsOf } from "../../machines/call-phase.ts";
import { wakes } from "../../machines/context.ts";
import { dueVerdict } from "../../machines/rules/gate.ts";
import { isInLine, waitsForEarlier } from "../../machines/sequence.ts";
import { randomWalk } from "./random-walk.ts";
import { nameOf, transitionsOf, transitionTaken } from "./transitions.ts";

const moves = vi.hoisted(() => []);
vi.mock("../../machines/call-phase.ts", async (original) => {
  const actual = await original();
  const nextPhase = (call, from, type) => {
    moves.push({ id: call.id, type, isRepeatable: call.repeatable });
    return actual.nextPhase(call, from, type);
  };
  return { ...actual, nextPhase };
});

const caused = Object.fromEntries(
  Object.keys(RULES).map((name) => [name, { effects: new Set(), raises: new Set() }]),
);
const taken = new Set();
const mismatches = [];
const leftVerdicts = [];
const overlooked = [];
const leftInLine = [];

/** By id: each call's own snapshot of the call chart, which has been sent only that call's moves. */
const shadows = new Map();

function followMoves(shadows, calls) {
  for (const { id, type, isRepeatable } of moves.splice(0)) {
    const before = shadows.get(id) ?? initialTransition(toolCallChart, { isRepeatable })[0];
    taken.add(transitionTaken(before, { type }));
    const [after] = transition(toolCallChart, before, { type });
    if (after.value === "removed") shadows.delete(id);
    else shadows.set(id, after);
  }
  const real = new Map(calls.map((call) => [call.id, [call.phase, factsOf(call)]]));
  const drawn = new Map([...shadows].map(([id, { value, context }]) => [id, [value, context]]));
  return isDeepStrictEqual(real, drawn) ? [] : [{ real, drawn }];
}

/** The rule, with a record of the effects that it asks for, the events that it raises and the calls that it leaves. */
const watched = (name) =>
  enqueueActions(({ enqueue, ...args }) => {
    let { calls } = args.context;
    const spy = (effect) => caused[name].effects.add(effect.type) && enqueue(effect);
    spy.raise = (event) => caused[name].raises.add(event.type) && enqueue.raise(event);
    spy.assign = (changes) => {
      calls = changes.calls ?? calls;
      enqueue.assign(changes);
    };
    RULES[name].collect({ ...args, enqueue: spy });
    if (calls === args.context.calls && moves.length === 0) return;
    mismatches.push(...followMoves(shadows, calls).map((found) => ({ name, ...found })));
  });

beforeAll(() => {
  const actions = Object.fromEntries(Object.keys(RULES).map((name) => [name, watched(name)]));
  const chart = agentChart.provide({ actions });
  const hasSeenAll = () =>
    Object.entries(CAUSES).every(([name, declared]) =>
      ["effects", "raises"].every((sort) => declared[sort].every((each) => caused[name][sort].has(each))),
    );
  // Some causes are rare, so the walks go on for a while if one is missing.
  for (let seed = 1; seed <= 200 || (seed <= 2000 && !hasSeenAll()); seed++) {
    shadows.clear();
    for (const { snapshot } of randomWalk(chart, { seed, steps: 200 })) {
      const { value, context } = snapshot;
      const isOpen = !context.closing && !context.queue.some(({ stage }) => stage === "routing");
      const isNext = (call) =>
        isInLine(call) && call.phase === "held" && !call.approval && !waitsForEarlier(call, context.calls);
      if (isOpen && context.calls.some(isNext)) leftInLine.push(seed);
      if (dueVerdict(context)) leftVerdicts.push(seed);
      if (value === "idle" && context.queue.some(wakes)) overlooked.push(seed);
      if (context.queue.some(({ wakeAt }) => wakeAt < (context.alarm ?? Infinity))) overlooked.push(seed);
    }
  }
}, 240_000);

test("each rule causes exactly the effects and events that it declares", () => {
  const sorted = (all) =>
    Object.entries(all).map(([name, { effects, raises }]) => [name, [...effects].sort(), [...raises].sort()]);
  expect(sorted(caused)).toEqual(sorted(CAUSES));
});

test("no call in a sequence is left waiting once its turn has come", () => {
  expect(leftInLine).toEqual([]);
});

test("some rule asks for each effect", () => {
  expect(new Set(Object.values(CAUSES).flatMap(({ effects }) => effects))).toEqual(
    new Set(Object.keys(EFFECTS)),
  );
});

test("after every rule, each call is exactly where its moves take the call chart", () => {
  expect(mismatches.slice(0, 1)).toEqual([]);
});

test("that check finds a phase that was written without a move", () => {
  const call = { id: "c", repeatable: false };
  const own = new Map();
  moves.push({ id: "c", type: "request", isRepeatable: false });
  expect(followMoves(own, [{ ...call, phase: "held" }])).toEqual([]);
  expect(followMoves(own, [{ ...call, phase: "running" }])).toHaveLength(1);
});

test("the agent takes every transition of the call chart", () => {
  expect([...taken].sort()).toEqual(transitionsOf(toolCallChart).map(nameOf).sort());
});

test("a verdict that is due is applied before the next event, so only `review` needs to look for one", () => {
  expect(leftVerdicts).toEqual([]);
});

test("no event that wakes is left with an idle agent, and an alarm is set for each that waits", () => {
  expect(overlooked).toEqual([]);
});
