// The actions of the agent's chart. A rule is pure, and asks for effects. An effect is provided by the actor.
import { rule, ruleOn } from "./rule.ts";
import * as alarm from "./rules/alarm.ts";
import * as approvals from "./rules/approvals.ts";
import * as attention from "./rules/attention.ts";
import * as child from "./rules/child.ts";
import * as descendants from "./rules/descendants.ts";
import * as forget from "./rules/forget.ts";
import * as gate from "./rules/gate.ts";
import * as interrupt from "./rules/interrupt.ts";
import * as metadata from "./rules/metadata.ts";
import * as owner from "./rules/owner.ts";
import * as pluginRecords from "./rules/plugin-records.ts";
import * as queue from "./rules/queue.ts";
import * as remote from "./rules/remote.ts";
import * as stop from "./rules/stop.ts";
import * as tools from "./rules/tools.ts";
import * as turn from "./rules/turn.ts";
import type { ChartEvent, Effects } from "./step.ts";

/**
 * Each rule, with the event that it reads, the effects that it may ask for and the events that it may raise.
 * The exports show these lists, and `test/machines/random-walk.test.ts` fails if one has too much or too little.
 */
export const RULES = {
  enqueue: ruleOn(["queue", "parallel"], queue.enqueue, {
    effects: ["askRouter", "abortRouter", "abortSide", "watchExpiry", "forgetExpiry", "publish"],
    raises: ["review"],
  }),
  startSideSession: ruleOn("parallel", queue.startSideSession, {
    effects: ["abortRouter", "startSide", "abortSide", "watchExpiry", "forgetExpiry", "publish"],
    raises: ["review"],
  }),
  addNote: ruleOn("record", queue.addNote, {
    effects: ["abortRouter", "abortSide", "watchExpiry", "forgetExpiry", "publish"],
    raises: ["review"],
  }),
  hold: ruleOn("hold", attention.hold, {
    effects: ["askRouter", "abortRouter", "watchExpiry", "forgetExpiry", "publish"],
    raises: ["queue.changed", "review"],
  }),
  withdraw: ruleOn("withdraw", attention.withdraw, {
    effects: ["abortRouter", "abortSide", "forgetExpiry", "publish"],
    raises: ["review"],
  }),
  appendNotes: rule(attention.appendNotes, {
    effects: ["abortRouter", "forgetExpiry", "notify", "append"],
    raises: ["queue.changed"],
  }),
  consumeBatch: rule(queue.consumeBatch, {
    effects: ["abortRouter", "forgetExpiry", "notify", "callEnded", "append", "publish"],
    raises: ["review"],
  }),
  consumeAll: rule(queue.consumeAll, {
    effects: ["abortRouter", "forgetExpiry", "notify", "callEnded", "append", "publish"],
    raises: ["review"],
  }),
  makeRoom: rule(queue.makeRoom, {
    effects: ["abortRouter", "forgetExpiry", "notify", "callEnded", "append", "publish"],
    raises: ["review"],
  }),
  think: rule(turn.think, { effects: ["callModel", "notify", "relay"], raises: ["model.failed"] }),
  discardThought: ruleOn("cancel", turn.discardThought, { effects: ["abortModel"] }),
  recordCalls: ruleOn("model.done", turn.recordCalls, { effects: ["append", "publish"] }),
  recordReply: ruleOn("model.done", turn.recordReply, { effects: ["notify", "append", "publish"] }),
  recordFailure: ruleOn("model.failed", turn.recordFailure, { effects: ["notify", "append", "publish"] }),
  haltFailedChild: ruleOn("model.failed", turn.haltFailedChild, { raises: ["cancel"] }),
  storeVerdict: ruleOn("router.done", gate.storeVerdict, {
    effects: ["publish"],
    raises: ["cancel", "queue", "record", "review"],
  }),
  interruptOnVerdict: rule(gate.interruptOnVerdict, { effects: ["publish"], raises: ["cancel", "review"] }),
  applyVerdict: rule(gate.applyVerdict, {
    effects: ["watchExpiry", "forgetExpiry", "publish"],
    raises: ["parallel", "queue.changed", "review"],
  }),
  releaseCalls: rule(gate.releaseCalls, {
    effects: ["prepareCalls", "callEnded", "append", "publish"],
    raises: ["calls.done", "queue", "review"],
  }),
  startCalls: ruleOn("journal.done", gate.startCalls, {
    effects: ["startTool", "callEnded", "append", "publish"],
    raises: ["calls.done", "queue", "record", "review"],
  }),
  recordResult: ruleOn("tool.done", tools.recordResult, {
    effects: ["abortTool", "endGrace", "callEnded", "append", "publish"],
    raises: ["calls.done", "queue", "record", "review"],
  }),
  recordNotice: ruleOn("tool.notice", tools.recordNotice, { effects: ["publish"], raises: ["queue"] }),
  recordProgress: ruleOn("tool.progress", tools.recordProgress),
  cancelTask: ruleOn("task.cancel", tools.cancelTask, {
    effects: ["abortTool", "startGrace", "endGrace", "callEnded", "stopRemote", "childEnded", "publish"],
    raises: ["record", "review"],
  }),
  reportStopped: rule(stop.reportStopped, { effects: ["endGrace", "publish"], raises: ["record", "review"] }),
  interrupt: ruleOn("cancel", interrupt.interrupt, {
    effects: [
      "abortRouter",
      "abortSide",
      "abortTool",
      "haltDescendant",
      "readInbox",
      "watchExpiry",
      "forgetExpiry",
      "startGrace",
      "endGrace",
      "notify",
      "callEnded",
      "stopRemote",
      "childEnded",
      "append",
      "publish",
    ],
    raises: ["calls.done", "record", "review"],
  }),
  endOvertaking: rule(interrupt.endOvertaking),
  setMetadata: ruleOn("metadata", metadata.setMetadata, { effects: ["notify"] }),
  startClosing: rule(owner.startClosing),
  recover: rule(owner.recover, {
    effects: [
      "askRouter",
      "startSide",
      "readInbox",
      "watchExpiry",
      "startGrace",
      "endGrace",
      "runRecord",
      "callEnded",
      "stopRemote",
      "append",
      "publish",
    ],
    raises: ["calls.done", "cancel", "queue", "record", "review"],
  }),
  resetCrashCount: ruleOn("cleared", owner.resetCrashCount),
  unpark: rule(owner.unpark, { effects: ["runRecord"], raises: ["queue"] }),
  create: rule(owner.create, { effects: ["notify"] }),
  reset: rule(forget.reset, { effects: ["append", "publish"] }),
  rewind: ruleOn("rewind", forget.rewind, { effects: ["append", "publish"] }),
  startDeleting: ruleOn("delete", owner.startDeleting, { effects: ["runRecord", "notify"] }),
  eraseWhenStopped: rule(owner.eraseWhenStopped, { effects: ["runRecord", "erase"] }),
  finishDeleting: ruleOn("erased", owner.finishDeleting, { effects: ["forget", "publish"] }),
  deferTask: ruleOn("tool.deferred", remote.deferTask, {
    effects: ["startGrace", "endGrace", "stopRemote", "publish"],
    raises: ["record", "review"],
  }),
  spawnChild: ruleOn("tool.spawn", remote.spawnChild, { effects: ["childEnded"], raises: ["review"] }),
  recordTaskNews: ruleOn("task.news", remote.recordTaskNews, {
    effects: ["abortTool", "endGrace", "callEnded", "childEnded", "publish"],
    raises: ["record", "review"],
  }),
  reapChildren: rule(remote.reapChildren, {
    effects: ["startGrace", "endGrace", "callEnded", "stopRemote", "childEnded", "publish"],
    raises: ["review"],
  }),
  preemptForChildren: rule(remote.preemptForChildren, { raises: ["cancel"] }),
  launchChildren: rule(remote.launchChildren, { effects: ["startChild"] }),
  keepAlarm: rule(alarm.keepAlarm, { effects: ["setAlarm"] }),
  handleAlarm: ruleOn("alarm", alarm.handleAlarm, {
    effects: [
      "abortRouter",
      "startGrace",
      "endGrace",
      "runRecord",
      "callEnded",
      "stopRemote",
      "childEnded",
      "append",
      "publish",
    ],
    raises: ["calls.done", "queue", "queue.changed", "review"],
  }),
  askApproval: ruleOn("approval.needed", approvals.askApproval, { effects: ["publish"], raises: ["review"] }),
  decideApproval: ruleOn("approval.given", approvals.decideApproval, {
    effects: ["callEnded", "append", "publish"],
    raises: ["calls.done", "queue", "review"],
  }),
  yieldToEvents: rule(approvals.yieldToEvents, { effects: ["append", "publish"], raises: ["calls.done"] }),
  recordRelay: ruleOn("relay", descendants.recordRelay, {
    effects: ["notify", "relay", "publish"],
    raises: ["review"],
  }),
  closeInquiries: rule(descendants.closeInquiries, { effects: ["notify", "relay", "publish"] }),
  forwardResponse: ruleOn("inquiry.forward", descendants.forwardResponse, { effects: ["respond"] }),
  putRecord: ruleOn("plugin.put", pluginRecords.putRecord, { effects: ["runRecord"], raises: ["review"] }),
  dropRecord: ruleOn("plugin.drop", pluginRecords.dropRecord, {
    effects: ["abortRecord"],
    raises: ["review"],
  }),
  adopt: ruleOn("adopted", child.adopt),
  reportToParent: rule(child.reportToParent, {
    effects: ["runRecord", "report", "relay"],
    raises: ["queue"],
  }),
};

export const CAUSES = Object.fromEntries(Object.entries(RULES).map(([name, { causes }]) => [name, causes]));

const provided = (): void => {};

/** In the pure chart an effect does nothing. The actor replaces each with `provide()`. */
export const EFFECTS: { [Name in keyof Effects]: (args: unknown, params: Effects[Name]) => void } = {
  append: provided,
  publish: provided,
  callModel: provided,
  abortModel: provided,
  askRouter: provided,
  abortRouter: provided,
  startSide: provided,
  abortSide: provided,
  prepareCalls: provided,
  startTool: provided,
  abortTool: provided,
  readInbox: provided,
  watchExpiry: provided,
  forgetExpiry: provided,
  startGrace: provided,
  endGrace: provided,
  runRecord: provided,
  abortRecord: provided,
  notify: provided,
  callEnded: provided,
  startChild: provided,
  stopRemote: provided,
  childEnded: provided,
  report: provided,
  relay: provided,
  respond: provided,
  haltDescendant: provided,
  setAlarm: provided,
  erase: provided,
  forget: provided,
};

type OneOrMore<Item> = Item | readonly Item[];

/** The names of the rules that accept every event of these types. */
type RuleFor<Type extends ChartEvent["type"]> = {
  [Name in keyof typeof RULES]: [Type] extends [(typeof RULES)[Name]["on"]] ? Name : never;
}[keyof typeof RULES];

/** XState lets any named action handle any event. A chart's `on` satisfies this to have the pairs checked. */
export type Wiring<Guard extends string = never> = {
  [Type in ChartEvent["type"]]?: OneOrMore<{
    guard?: Guard;
    target?: string;
    reenter?: true;
    actions?: OneOrMore<RuleFor<Type>>;
  }>;
};

export interface StateWiring<Guard extends string = never> {
  entry?: OneOrMore<RuleFor<ChartEvent["type"]>>;
  on: Wiring<Guard>;
}
