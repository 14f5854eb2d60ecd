import type { Random } from "../episodes/random.ts";
import type { Cue, Scenario, ScenarioEvent } from "../episodes/scenario.ts";
import { Depot, SLOW_MS } from "./depot.ts";

const several = <Item>(count: number, make: (index: number) => Item): Item[] =>
  Array.from({ length: count }, (_, index) => make(index));

export const listOf = (names: readonly string[]): string =>
  `${names.slice(0, -1).join(", ")} and ${names.at(-1)}`;

const dispatching = (names: readonly string[]): string =>
  `Dispatch ${listOf(names)}, and give me each receipt code.`;

const locating = (name: string): string => `What is the shelf code of ${name}?`;

const whileWaiting = (random: Random): Cue => ({ tool: "get_key", ms: random.int(200, SLOW_MS - 200) });

const midThought = (random: Random, thought: number): Cue => ({ thought, percent: random.int(20, 90) });

/** Work has begun, and nothing can have been dispatched: that takes a second model call. */
const beforeDispatch = (random: Random): Cue =>
  random.pick([whileWaiting(random), whileWaiting(random), midThought(random, 2)]);

const outOfOrder: Scenario = {
  name: "out-of-order",
  build(kit) {
    const depot = new Depot(kit);
    const times = kit.random.shuffle(several(kit.random.int(3, 5), () => kit.random.int(SLOW_MS, 90_000)));
    // The first call never ends first.
    if (times[0] === Math.min(...times)) times.reverse();
    return depot.plot(
      `Trace ${listOf(times.map((ms) => depot.toTrace(ms)))}, and give me each tracking code.`,
    );
  },
};

const interrupts: Scenario = {
  name: "interrupts",
  build(kit) {
    const { random } = kit;
    const depot = new Depot(kit);
    const task = dispatching(several(2, () => depot.toDispatch({ shows: "resumed" })));
    const cues = random.shuffle([
      midThought(random, 1),
      midThought(random, random.int(2, 3)),
      whileWaiting(random),
      { tool: "dispatch", ms: random.int(200, 1800) },
    ]);
    const events = cues.slice(0, random.int(1, 3)).map(
      (when): ScenarioEvent => ({
        when,
        strategy: random.pick(["preempt", "preempt", "cancel"]),
        content: `This first, and then carry on. ${locating(depot.toLocate())}`,
      }),
    );
    return depot.plot(task, events);
  },
};

const correction: Scenario = {
  name: "correction",
  build(kit) {
    const { random } = kit;
    const depot = new Depot(kit);
    const kept = depot.toDispatch({ shows: "resumed" });
    const wrong = depot.toDispatch({ asked: false });
    const right = depot.toDispatch({});
    return depot.plot(dispatching(random.shuffle([kept, wrong])), [
      {
        when: beforeDispatch(random),
        strategy: "preempt",
        content: `Correction: ${wrong} must stay here. Dispatch ${right} in its place. The rest stands.`,
        stops: ({ input }) => JSON.stringify(input).toLowerCase().includes(wrong.toLowerCase()),
      },
    ]);
  },
};

const sideQuestion: Scenario = {
  name: "side-question",
  build(kit) {
    const { random } = kit;
    const depot = new Depot(kit);
    const task = dispatching(several(2, () => depot.toDispatch({ shows: "resumed" })));
    const events = several(
      random.int(1, 2),
      (): ScenarioEvent => ({
        when: whileWaiting(random),
        strategy: "parallel",
        content: locating(depot.toLocate()),
      }),
    );
    return depot.plot(task, events);
  },
};

const batch: Scenario = {
  name: "batch",
  build(kit) {
    const { random } = kit;
    const depot = new Depot(kit);
    const task = dispatching(several(2, () => depot.toDispatch({})));
    const events = several(
      random.int(3, 6),
      (index): ScenarioEvent => ({
        when: whileWaiting(random),
        strategy: "queue",
        ...(index % 2 === 0 ? { content: locating(depot.toLocate("batch")) } : depot.notice("batch")),
      }),
    );
    return depot.plot(task, events);
  },
};

const stop: Scenario = {
  name: "stop",
  build(kit) {
    const { random } = kit;
    const depot = new Depot(kit);
    const task = dispatching(several(random.int(2, 3), () => depot.toDispatch({ asked: false })));
    const questions = several(2, () => locating(depot.toLocate())).join(" ");
    return depot.plot(task, [
      {
        when: beforeDispatch(random),
        // After a preempt the keys still arrive, and invite the model to go on.
        strategy: random.pick(["cancel", "preempt"]),
        content: `Stop! Do not dispatch anything. I only need two answers. ${questions}`,
        stops: true,
      },
    ]);
  },
};

/** The basic scenarios, in the order that episodes take them. */
export const builtInScenarios: readonly Scenario[] = [
  outOfOrder,
  interrupts,
  correction,
  sideQuestion,
  batch,
  stop,
];
