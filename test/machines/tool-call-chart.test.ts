import { readdirSync, readFileSync } from "node:fs";
import { getShortestPaths, getSimplePaths } from "@xstate/graph";
import { toolCallChart } from "safepoint";
import { describe, expect, test } from "vitest";
import { transition } from "xstate";
import { nextPhase } from "../../machines/call-phase.ts";
import { nameOf, transitionsOf, transitionTaken } from "./transitions.ts";

const MOVES = toolCallChart.events.map((type) => ({ type }));
const allowed = (snapshot) => MOVES.filter((move) => snapshot.can(move));
const explore = (how) =>
  [true, false].flatMap((isRepeatable) =>
    how(toolCallChart, { input: { isRepeatable }, events: allowed, limit: 10_000 }),
  );

/** Every snapshot that a call can reach, and every step from one. */
const snapshots = explore(getShortestPaths).map(({ state }) => state);
const steps = snapshots.flatMap((from) =>
  allowed(from).map((move) => ({ from, move, to: transition(toolCallChart, from, move)[0] })),
);
const distinct = (items) => [...new Set(items)].sort();
const entering = (phase) => steps.filter(({ from, to }) => to.value === phase && from.value !== phase);
const leaving = (phase) =>
  distinct(steps.filter(({ from }) => from.value === phase).map(({ to }) => to.value));

describe("in every state that a call can reach", () => {
  test("each transition of the chart is taken from one", () => {
    const taken = steps.map(({ from, move }) => transitionTaken(from, move));
    expect(distinct(taken)).toEqual(transitionsOf(toolCallChart).map(nameOf).sort());
  });

  test("a tool runs only after `starting`, and only a sub-agent goes straight from `held`", () => {
    const ways = entering("running").map(({ from }) => `${from.value} ${from.context.runner}`);
    expect(distinct(ways)).toEqual(["held child", "starting job"]);
  });

  test("only work that runs can be stopping, and it never runs again", () => {
    expect(distinct(entering("stopping").map(({ from }) => from.value))).toEqual(["running"]);
    expect(leaving("stopping")).toEqual(["over", "removed", "stopping"]);
  });

  test("`over` is final: the call can only be removed", () => {
    expect([leaving("over"), leaving("removed")]).toEqual([["removed"], ["removed"]]);
  });

  test("the turn never waits for a call that is stopping or over", () => {
    const ended = snapshots.filter(({ value }) => value === "stopping" || value === "over");
    expect(distinct(ended.map(({ context }) => context.isTask))).toEqual([true]);
  });

  test("a task is removed only once it is over, unless its agent is deleted", () => {
    const removals = entering("removed").filter(
      ({ from, move }) => from.context.isTask && move.type !== "erase",
    );
    expect(distinct(removals.map(({ from }) => from.value))).toEqual(["over"]);
  });

  test("a call that has not ended can finish", () => {
    const stuck = snapshots.filter((snapshot) => !snapshot.can({ type: "finish" }));
    expect(distinct(stuck.map(({ value }) => value))).toEqual(["new", "over", "removed"]);
  });
});

describe("on every path", () => {
  const paths = explore(getSimplePaths).map(({ state, steps }) => ({
    state,
    moves: steps.map(({ event }) => event.type),
  }));

  test("`held` proves that a tool has not begun, unless the call is marked as attempted", () => {
    const begun = paths.filter(
      ({ state, moves }) =>
        state.value === "held" && state.context.runner === "job" && moves.includes("start"),
    );
    expect(distinct(begun.map(({ state }) => state.context.wasAttempted))).toEqual([true]);
  });

  test("no other phase proves it: after a crash, a call leaves it only as attempted", () => {
    const retries = steps.filter(({ move }) => move.type === "retry");
    expect(distinct(retries.map(({ from, to }) => `${from.value} ${to.context.wasAttempted}`))).toEqual([
      "running true",
      "starting true",
    ]);
  });
});

test("a tool that is not repeatable starts once at most", () => {
  const after = new Set();
  const visit = (snapshot) => {
    const key = JSON.stringify([snapshot.value, snapshot.context]);
    if (after.has(key)) return [];
    after.add(key);
    return allowed(snapshot).flatMap((move) => [
      move.type,
      ...visit(transition(toolCallChart, snapshot, move)[0]),
    ]);
  };
  const starts = steps.filter(({ from, move }) => move.type === "start" && !from.context.isRepeatable);
  const later = starts.flatMap(({ to }) => visit(to));
  expect(later).toContain("finish");
  expect(later).not.toContain("start");
});

test("a move that the chart does not allow throws, each time", () => {
  const call = { id: "c", repeatable: false };
  for (let attempt = 0; attempt < 2; attempt++) {
    expect(nextPhase(call, "held", "release")).toBe("starting");
    expect(() => nextPhase(call, "held", "start")).toThrow("The call c cannot start while held");
    expect(() => nextPhase(call, "held", "launch")).toThrow("cannot launch");
  }
});

test("only call-list.ts assigns to the calls, and no rule writes a phase", () => {
  const matching = (pattern) =>
    readdirSync("machines/rules").filter((name) =>
      pattern.test(readFileSync(`machines/rules/${name}`, "utf8")),
    );
  expect(matching(/\.calls = |\.phase = |\bphase: /)).toEqual(["call-list.ts"]);
});
