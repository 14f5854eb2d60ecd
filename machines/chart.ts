import { setup } from "xstate";
import { CAUSES, EFFECTS, RULES, type StateWiring, type Wiring } from "./actions.ts";
import { type AgentContext, type AgentState, type ChartLimits, newContext, wakes } from "./context.ts";
import { dueVerdict } from "./rules/gate.ts";
import type { ChartEvent } from "./step.ts";

type Args = { context: AgentContext; event: ChartEvent };

const isCurrent = ({ context, event }: Args): boolean => "turn" in event && event.turn === context.turn;
const eventsWait = ({ context }: Args): boolean => context.queue.some(wakes);
const asksAgain = ({ event }: Args): boolean => event.type === "model.done" && event.data?.next !== undefined;

const guards = {
  isCurrent,
  isCurrentWithCalls: (args: Args) =>
    isCurrent(args) && args.event.type === "model.done" && args.event.traits.length > 0,
  isCurrentAndEventsWait: (args: Args) => isCurrent(args) && (eventsWait(args) || asksAgain(args)),
  eventsWait,
  // A preempted turn goes on even if the event that preempted it has left the queue.
  mustThink: (args: Args) =>
    eventsWait(args) ||
    args.context.open.some(({ turn, awaits }) => turn > args.context.turn || awaits.length === 0),
  verdictInterrupts: ({ context }: Args) => ["cancel", "preempt"].includes(dueVerdict(context) ?? ""),
  hasVerdict: ({ context }: Args) => dueVerdict(context) !== undefined,
};
type Guard = keyof typeof guards;

const onFailure = ["recordFailure", "haltFailedChild"] as const;

/** What every `review` does: it brings sub-agents, inquiries, the alarm, the parent and a deletion up to date. */
const upkeep = [
  "reapChildren",
  "preemptForChildren",
  "launchChildren",
  "closeInquiries",
  "keepAlarm",
  "reportToParent",
  "eraseWhenStopped",
] as const;

/**
 * The chart that every agent runs. It is pure: its context is JSON, and all that it does to the world
 * is a named effect (see `Effects`), whose outcome comes back as an event.
 */
export const agentChart = setup({
  types: {} as { context: AgentContext; events: ChartEvent; input: ChartLimits },
  guards,
  actions: { ...RULES, ...EFFECTS },
}).createMachine({
  id: "agent",
  meta: { causes: CAUSES },
  context: ({ input }) => ({ ...newContext(), limits: input }),
  initial: "idle",
  states: {
    idle: {
      entry: ["appendNotes", "reportToParent"],
      on: {
        cancel: { target: "interrupted", actions: "interrupt" },
        queue: { target: "thinking", actions: "enqueue" },
        parallel: { target: "thinking", actions: "enqueue" },
        record: { actions: ["addNote", "appendNotes", "reportToParent"] },
        "queue.changed": [{ guard: "eventsWait", target: "thinking" }, { actions: "appendNotes" }],
      },
    },
    thinking: {
      entry: ["consumeBatch", "think"],
      on: {
        cancel: { target: "interrupted", actions: ["discardThought", "interrupt"] },
        queue: { actions: "enqueue" },
        parallel: { actions: "startSideSession" },
        record: { actions: "addNote" },
        "model.done": [
          { guard: "isCurrentWithCalls", target: "tool-running", actions: "recordCalls" },
          { guard: "isCurrentAndEventsWait", target: "thinking", reenter: true, actions: "recordReply" },
          { guard: "isCurrent", target: "idle", actions: "recordReply" },
        ],
        "model.failed": [
          { guard: "isCurrentAndEventsWait", target: "thinking", reenter: true, actions: onFailure },
          { guard: "isCurrent", target: "idle", actions: onFailure },
        ],
        recovered: { target: "thinking", reenter: true, actions: "recover" },
      },
    },
    "tool-running": {
      entry: "releaseCalls",
      on: {
        cancel: { target: "interrupted", actions: "interrupt" },
        queue: { actions: "enqueue" },
        parallel: { actions: "startSideSession" },
        record: { actions: "addNote" },
        "calls.done": { target: "thinking" },
      },
    },
    interrupted: {
      on: {
        cancel: { actions: ["discardThought", "interrupt"] },
        queue: { actions: ["enqueue", "makeRoom"] },
        parallel: { actions: ["startSideSession", "makeRoom"] },
        record: { actions: ["addNote", "makeRoom"] },
        "queue.changed": { actions: "makeRoom" },
        "inbox.done": [
          { guard: "mustThink", target: "thinking", actions: ["endOvertaking", "consumeAll"] },
          { target: "idle", actions: "endOvertaking" },
        ],
      },
    },
  } satisfies Record<AgentState, StateWiring<Guard>>,
  // Tools outlive `tool-running`, so what concerns them is handled in every state.
  // Five rules interrupt the agent by raising `cancel`: `interruptOnVerdict`, `storeVerdict`, `preemptForChildren`,
  // `haltFailedChild`, and `recover` when it parks the agent.
  on: {
    hold: { actions: "hold" },
    withdraw: { actions: "withdraw" },
    "router.done": { actions: "storeVerdict" },
    review: [
      { guard: "verdictInterrupts", actions: ["interruptOnVerdict", ...upkeep] },
      { guard: "hasVerdict", actions: ["applyVerdict", ...upkeep] },
      { actions: ["releaseCalls", "yieldToEvents", ...upkeep] },
    ],
    "journal.done": { actions: "startCalls" },
    "tool.done": { actions: "recordResult" },
    "tool.notice": { actions: "recordNotice" },
    "tool.progress": { actions: "recordProgress" },
    "tool.deferred": { actions: "deferTask" },
    "tool.spawn": { actions: "spawnChild" },
    "task.news": { actions: "recordTaskNews" },
    "task.cancel": { actions: "cancelTask" },
    "approval.needed": { actions: "askApproval" },
    "approval.given": { actions: "decideApproval" },
    relay: { actions: "recordRelay" },
    "inquiry.forward": { actions: "forwardResponse" },
    "plugin.put": { actions: "putRecord" },
    "plugin.drop": { actions: "dropRecord" },
    created: { actions: "create" },
    reset: { actions: "reset" },
    rewind: { actions: "rewind" },
    "grace.over": { actions: "reportStopped" },
    metadata: { actions: "setMetadata" },
    closing: { actions: "startClosing" },
    recovered: { actions: "recover" },
    cleared: { actions: "resetCrashCount" },
    resume: { actions: "unpark" },
    adopted: { actions: "adopt" },
    alarm: { actions: "handleAlarm" },
    delete: { actions: "startDeleting" },
    erased: { actions: "finishDeleting" },
  } satisfies Wiring<Guard>,
});
