import { assign, setup } from "xstate";

export const RUNNERS = ["job", "outside", "child"] as const;

/** What the chart needs to know of a call, besides its phase. */
export interface CallFacts {
  /** The turn no longer waits for its result. */
  isTask: boolean;
  isRepeatable: boolean;
  /** A worker that crashed may have started it. */
  wasAttempted: boolean;
  /** What does the work: a job in this worker, an outside system, or a sub-agent. */
  runner: (typeof RUNNERS)[number];
}

export type CallMove =
  | "request" // the model has made the call
  | "spawn" // a tool has asked for a sub-agent
  | "release" // the gate is open
  | "hold" // the gate has closed again, or a person must approve the call
  | "start" // the journal has the call, and the gate is still open
  | "launch" // there is room for the sub-agent
  | "detach" // the turn stops waiting for it
  | "postpone" // the turn stops waiting for it before it has begun
  | "defer" // the tool has returned, and an outside system will report the result
  | "delegate" // the tool has returned, and a sub-agent will do the work
  | "retry" // its worker crashed
  | "abort" // it was cancelled, or has timed out
  | "finish" // it has a result, which may be a refusal or "unknown"
  | "forget" // a reset, or newer finished tasks, have displaced it
  | "erase"; // the agent is being deleted

/** A finished task stays listed for a while. Any other call leaves only its result in the trajectory. */
const end = [{ guard: "isTask", target: "over" }, { target: "removed" }] as const;

const retry = { guard: "canRunAgain", target: "held", actions: "markAttempted" } as const;

/**
 * The life of one tool call. It is pure, and every change of a call's phase is one of its transitions.
 * `new` and `removed` stand for a call that is not in the agent's context.
 */
export const toolCallChart = setup({
  types: {} as { context: CallFacts; events: { type: CallMove }; input: { isRepeatable: boolean } },
  guards: {
    isTask: ({ context }) => context.isTask,
    isForeground: ({ context }) => !context.isTask,
    isLocal: ({ context }) => context.runner === "job",
    isChild: ({ context }) => context.runner === "child",
    canRunAgain: ({ context }) => context.runner === "job" && context.isRepeatable,
  },
  actions: {
    markTask: assign({ isTask: true }),
    markAttempted: assign({ wasAttempted: true }),
    markDeferred: assign({ runner: "outside" }),
    markChild: assign({ runner: "child" }),
  },
}).createMachine({
  id: "call",
  context: ({ input }) => ({ ...input, isTask: false, wasAttempted: false, runner: "job" }),
  initial: "new",
  states: {
    new: {
      on: {
        request: { target: "held" },
        spawn: { target: "held", actions: ["markTask", "markChild"] },
      },
    },
    // The only phase that proves, after a crash, that this attempt has not begun.
    held: {
      on: {
        release: { guard: "isLocal", target: "starting" },
        launch: { guard: "isChild", target: "running" },
        // It waits for a person, and the turn must go on.
        postpone: { guard: "isForeground", actions: "markTask" },
        abort: end,
        finish: end,
      },
    },
    // The journal has this phase before the tool runs, so after a crash the tool may have run.
    starting: {
      on: { start: { target: "running" }, hold: { target: "held" }, retry, abort: end, finish: end },
    },
    running: {
      on: {
        detach: { guard: "isForeground", actions: "markTask" },
        defer: { guard: "isLocal", actions: "markDeferred" },
        delegate: { guard: "isLocal", target: "held", actions: "markChild" },
        retry,
        abort: { target: "stopping", actions: "markTask" },
        finish: end,
      },
    },
    // The work was told to stop, and may still succeed.
    stopping: {
      on: {
        defer: { guard: "isLocal", actions: "markDeferred" },
        finish: { target: "over" },
      },
    },
    over: { on: { forget: { target: "removed" } } },
    removed: {},
  },
  on: { erase: { target: ".removed" } },
});
