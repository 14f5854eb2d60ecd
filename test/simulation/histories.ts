// The moves, and the mixes of them. A history is a list of moves, with the settings that it is played under.
import fc from "fast-check";

const pick = fc.nat(5);
const oneOf = (...values) => fc.constantFrom(...values);
/** `pause` counts the turns of the event loop that follow the move. */
const move = (weight, type, fields = {}) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), pause: oneOf(0, 1, 2, 3, 6), ...fields }),
});
const callsOf = (...names) => fc.array(oneOf(...names), { maxLength: 3 });
const listOf = (moves, minLength, maxLength) =>
  fc.array(fc.oneof(...moves), { minLength, maxLength, size: "max" });

const TINY = { batchSize: 2, queueSize: 2, sideSessions: 1, stepsPerTurn: 3, sideSteps: 2 };
const strategy = oneOf("cancel", "preempt", "queue", "parallel");
const verdict = oneOf("cancel", "preempt", "queue", "queue", "parallel", "what?");
const how = oneOf("resolve", "resolve", "reject", "notify");
const FAMILY_CALLS = ["spawn_agent", "spawn_agent", "delegate", "message_agent", "cancel_task", "wait_tasks"];

const ONE_AGENT = [
  move(4, "say"),
  move(3, "send", { strategy, expires: fc.boolean() }),
  move(2, "reading", { strategy: oneOf("queue", "record"), waitMs: oneOf(0, 30), replaces: oneOf("a", "b") }),
  move(1, "alert", { urgent: fc.boolean() }),
  move(1, "repeat", { pick }),
  move(1, "haltAndWait"),
  move(8, "think", { pick, calls: callsOf("look", "act", "act", "job", "nope") }),
  move(1, "think", { pick, calls: oneOf(["hand_back"], ["cancel_task"], ["wait_tasks"]) }),
  move(1, "breakModel", { pick, fault: oneOf("denied") }),
  move(4, "judge", { pick, verdict }),
  move(5, "finish", { pick, how }),
  move(1, "wait", { ms: oneOf(50, 6000, 700_000) }),
  move(1, "slowWrites"),
  move(1, "replaceWorker"),
];

/** Only an agent that thinks continuously heeds these. */
const CONTINUOUS = [
  move(2, "partial"),
  move(4, "wait", { ms: fc.constant(600) }),
  move(4, "foresee", { calls: fc.array(oneOf("look", "look", "act", "job"), { maxLength: 2 }) }),
];

const TREE = [
  move(3, "send", { strategy: oneOf("queue", "preempt", "cancel") }),
  move(14, "think", { pick, calls: callsOf(...FAMILY_CALLS) }),
  move(1, "breakModel", { pick, fault: oneOf("denied") }),
  move(1, "haltAndWait"),
  move(1, "halt", { child: pick }),
  move(1, "wait", { ms: oneOf(6000, 90_000_000) }),
  move(1, "restart"),
  move(1, "crash", { afterWrites: oneOf(0) }),
];

// Most moves go to one agent, since the faults that matter need several things to meet.
const to = oneOf("ann", "ann", "ann", "bob");
const anyone = { to, child: fc.option(pick, { freq: 2, nil: undefined }) };
const version = oneOf(0, 0, 1, 2);
const OWN_CALLS = ["look", "act", "act", "job", "pay", "file", "set_timer", "send_notification", "ask_user"];
const providerFault = oneOf("overloaded", "limited", "broken", "unreachable", "denied", "refused", "tooLong");

const FAULTS = [
  move(6, "say", { to, file: fc.boolean(), ask: fc.boolean() }),
  move(4, "send", { to, strategy, expires: fc.boolean(), file: fc.boolean(), ask: fc.boolean() }),
  move(1, "alert", { to, urgent: fc.boolean() }),
  move(1, "repeat", { pick }),
  move(2, "halt", anyone),
  move(3, "delete", anyone),
  move(1, "reset", anyone),
  move(1, "rewind", { pick }),
  move(1, "resume", anyone),
  move(1, "partial", { to }),
  move(1, "read", { ...anyone, method: oneOf("status", "history", "inbox", "outputs") }),
  move(2, "respond", { pick, yes: fc.boolean() }),

  move(12, "think", { pick, calls: callsOf(...OWN_CALLS) }),
  move(6, "think", { pick, calls: callsOf(...FAMILY_CALLS) }),
  move(1, "foresee", { calls: callsOf("look", "act") }),
  move(3, "judge", { pick, verdict }),
  move(5, "finish", { pick, how }),

  move(2, "breakModel", { pick, fault: providerFault }),
  move(1, "outage", { fault: oneOf("overloaded", "limited", "broken", "unreachable") }),
  move(2, "failWrite", { skip: fc.nat(3), fault: oneOf("refused", "torn", "unconfirmed") }),
  move(1, "slowWrites"),
  move(1, "fillDisk"),
  move(3, "mend"),
  move(3, "wait", { ms: oneOf(50, 600, 600, 6000, 12_000, 70_000) }),
  move(1, "jump", { ms: oneOf(-3_600_000, -5000, 5000, 3_600_000, 90_000_000) }),
  move(1, "restart", { version }),
  move(2, "crash", { afterWrites: fc.nat(4), losesPower: fc.boolean() }),
  move(1, "deploy", { version, overlap: fc.boolean() }),
];

const history = (moves, settings) =>
  fc.record({ settings: fc.record({ seed: fc.noShrink(fc.nat()), ...settings }), moves });

export const oneAgent = ({ thinking, tiny, limits }) =>
  history(listOf([...ONE_AGENT, ...(thinking ? CONTINUOUS : [])], 5, 60), {
    thinking: oneOf(thinking),
    limits: oneOf({ ...(tiny && TINY), ...limits, closeMs: 0 }),
  });

export const tree = history(listOf(TREE, 10, 50), {
  subagents: oneOf(true),
  opening: oneOf(true),
  limits: oneOf({ children: 2, depth: 3, closeMs: 0, recoveries: 1 }),
});

const SHORT = { children: 2, depth: 2, recoveries: 1, closeMs: 1000, toolMs: 60_000, modelMs: 60_000 };

export const faults = (mostMoves) =>
  history(listOf(FAULTS, 0, mostMoves), {
    subagents: oneOf(true),
    opening: oneOf(true),
    plugins: oneOf(true),
    thinking: oneOf("discard", "discard", "continuous"),
    limits: oneOf(SHORT, { ...SHORT, ...TINY, idleMs: 0, recoveries: 2 }),
    diskTakesTurn: fc.boolean(),
    endsDeleted: fc.boolean(),
  });
