import { enqueueActions, setup } from "xstate";
import { type AgentContext, type ChartLimits, newContext, wakes } from "./context.ts";
import * as alarm from "./rules/alarm.ts";
import * as approvals from "./rules/approvals.ts";
import * as child from "./rules/child.ts";
import * as chores from "./rules/chores.ts";
import * as gate from "./rules/gate.ts";
import * as interrupt from "./rules/interrupt.ts";
import * as owner from "./rules/owner.ts";
import * as queue from "./rules/queue.ts";
import * as remote from "./rules/remote.ts";
import * as stop from "./rules/stop.ts";
import * as tools from "./rules/tools.ts";
import * as turn from "./rules/turn.ts";
import type { ChartEvent, Step } from "./step.ts";

/** Makes an XState action of a rule. The chart below gives each rule only the events that it takes. */
function action<Event extends ChartEvent>(rule: (step: Step, event: Event) => void) {
  return enqueueActions<AgentContext, ChartEvent, undefined, ChartEvent, never, never, never, never, never>(
    ({ context, event, enqueue }) => {
      const step: Step = {
        context: { ...context },
        do: (type, ...[params]) => enqueue({ type, params } as never),
        raise: (raised) => enqueue.raise(raised),
      };
      rule(step, event as Event);
      // Copying the context and the snapshot is a good part of a step's cost, and many rules change nothing.
      const fields = Object.keys(context) as (keyof AgentContext)[];
      if (fields.some((field) => step.context[field] !== context[field])) enqueue.assign(step.context);
    },
  );
}

const isCurrent = ({ context, event }: { context: AgentContext; event: ChartEvent }): boolean =>
  "turn" in event && event.turn === context.turn;

const eventsWait = ({ context }: { context: AgentContext }): boolean => context.queue.some(wakes);

/**
 * The chart that every agent runs. It is pure: its context is JSON, and all that it does to the world
 * is a named effect (see `Effects`), whose outcome comes back as an event.
 */
export const agentChart = setup({
  types: {} as { context: AgentContext; events: ChartEvent; input: ChartLimits },
  guards: {
    isCurrent,
    isCurrentWithCalls: (args) =>
      isCurrent(args) && args.event.type === "model.done" && args.event.traits.length > 0,
    isCurrentAndEventsWait: (args) => isCurrent(args) && eventsWait(args),
    mustThink: (args) => eventsWait(args) || args.context.open.some(({ turn }) => turn > args.context.turn),
  },
  actions: {
    enqueue: action(queue.enqueue),
    startSideSession: action(queue.startSideSession),
    addNote: action(queue.addNote),
    consumeBatch: action(queue.consumeBatch),
    consumeAll: action(queue.consumeAll),
    makeRoom: action(queue.makeRoom),
    think: action(turn.think),
    discardThought: action(turn.discardThought),
    recordCalls: action(turn.recordCalls),
    recordReply: action(turn.recordReply),
    recordFailure: action(turn.recordFailure),
    applyVerdicts: action(gate.applyVerdicts),
    releaseCalls: action(gate.releaseCalls),
    startCalls: action(gate.startCalls),
    recordResult: action(tools.recordResult),
    recordNotice: action(tools.recordNotice),
    recordProgress: action(tools.recordProgress),
    cancelTask: action(tools.cancelTask),
    reportStopped: action(stop.reportStopped),
    interrupt: action(interrupt.interrupt),
    endOvertaking: action(interrupt.endOvertaking),
    setMetadata: action(owner.setMetadata),
    startClosing: action(owner.startClosing),
    recover: action(owner.recover),
    resetCrashCount: action(owner.resetCrashCount),
    unpark: action(owner.unpark),
    startDeleting: action(owner.startDeleting),
    eraseWhenStopped: action(owner.eraseWhenStopped),
    finishDeleting: action(owner.finishDeleting),
    deferTask: action(remote.deferTask),
    spawnChild: action(remote.spawnChild),
    recordTaskNews: action(remote.recordTaskNews),
    reapChildren: action(remote.reapChildren),
    launchChildren: action(remote.launchChildren),
    keepAlarm: action(alarm.keepAlarm),
    ringAlarm: action(alarm.ringAlarm),
    askApproval: action(approvals.askApproval),
    decideApproval: action(approvals.decideApproval),
    putChore: action(chores.putChore),
    dropChore: action(chores.dropChore),
    create: action(owner.create),
    reset: action(owner.reset),
    adopt: action(child.adopt),
    reportToParent: action(child.reportToParent),
  },
}).createMachine({
  id: "agent",
  context: ({ input }) => ({ ...newContext(), limits: input }),
  initial: "idle",
  states: {
    idle: {
      entry: ["consumeAll", "reportToParent"],
      on: {
        cancel: { target: "interrupted", actions: "interrupt" },
        queue: { target: "thinking", actions: "enqueue" },
        parallel: { target: "thinking", actions: "enqueue" },
        record: { actions: ["addNote", "consumeAll", "reportToParent"] },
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
          { guard: "isCurrentAndEventsWait", target: "thinking", reenter: true, actions: "recordFailure" },
          { guard: "isCurrent", target: "idle", actions: "recordFailure" },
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
        "inbox.done": [
          { guard: "mustThink", target: "thinking", actions: ["endOvertaking", "consumeAll"] },
          { target: "idle", actions: "endOvertaking" },
        ],
      },
    },
  },
  // Tools outlive `tool-running`, so what concerns them is handled in every state.
  on: {
    "router.done": { actions: "applyVerdicts" },
    review: {
      actions: [
        "releaseCalls",
        "reapChildren",
        "launchChildren",
        "keepAlarm",
        "reportToParent",
        "eraseWhenStopped",
      ],
    },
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
    "chore.put": { actions: "putChore" },
    "chore.drop": { actions: "dropChore" },
    created: { actions: "create" },
    reset: { actions: "reset" },
    "grace.over": { actions: "reportStopped" },
    metadata: { actions: "setMetadata" },
    closing: { actions: "startClosing" },
    recovered: { actions: "recover" },
    cleared: { actions: "resetCrashCount" },
    resume: { actions: "unpark" },
    adopted: { actions: "adopt" },
    alarm: { actions: "ringAlarm" },
    delete: { actions: "startDeleting" },
    erased: { actions: "finishDeleting" },
  },
});
