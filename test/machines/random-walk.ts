import { transition } from "xstate";
import { resolveLimits } from "../../actors/limits.ts";
import { newContext } from "../../machines/context.ts";

// Small, so that a short walk reaches each of them.
const limits = resolveLimits({ queueSize: 3, batchSize: 2, stepsPerTurn: 3, children: 1, recoveries: 2 });

/** Events that the world could send now, with details that `pick` chooses. One that is listed twice is likelier. */
function offers({ value, context }, pick, now) {
  const flip = () => pick([true, false]);
  const when = (condition, ...events) => (condition ? events : []);
  const { turn } = context;
  const id = `e${now}`;
  const soon = now + pick([3, 30]);
  const event = {
    ...{ id, type: "user.input", source: { type: "user" }, content: "hello" },
    ...pick([{}, { expiresAt: soon }]),
    ...pick([{}, {}, { replaces: "key" }]),
  };
  const routed = { type: "queue", event, awaitVerdict: value !== "idle" };
  const child = { kind: "test", name: "two", task: "Help." };
  const response = pick([{ text: "yes" }, { approved: true, decider: {} }]);
  const news = pick([
    { type: "approval", callId: "a" },
    { type: "decision", callId: "a" },
    { type: "question", id: "q" },
    { type: "question.ended", id: "q" },
    { type: "work", working: pick([true, true, false]) },
  ]);
  const relayed = { type: "relay", news: { ...news, agent: child }, from: { child, seq: now, now } };
  const done = (...ids) => ({
    type: "model.done",
    turn,
    message: {
      type: "assistant",
      id,
      text: pick(["", "ok"]),
      calls: ids.map((id) => ({ id, name: "act", arguments: "{}" })),
    },
    traits: ids.map(() => ({
      readOnly: pick([true, false, false]),
      repeatable: flip(),
      background: flip(),
      sequence: pick([undefined, "s"]),
      waits: pick([true, false, false, false]),
    })),
    report: pick([undefined, { content: 1 }, { problem: "no" }, { problem: "no" }]),
    refused: pick([undefined, undefined, { ids: context.open.map(({ id }) => id), reason: "no" }]),
  });
  const ofCall = ({ id, phase, task, remote, background, repeatable, approval }) => {
    const hasJob = !remote && (phase === "running" || phase === "stopping");
    const result = { type: "tool.done", id, status: pick(["ok", "error", "timeout", "unknown"]), text: "" };
    const status = pick(["running", "completed", "failed", "cancelled", "unknown"]);
    const ready = { type: "journal.done", calls: [id], now };
    return [
      ...when(phase === "starting", ready, result),
      ...when(phase === "starting" && !task, ready, ready, ready),
      // Only a crash brings a task back to the gate, so these make that less rare.
      ...when(hasJob && task && repeatable, { type: "recovered" }),
      ...when(phase === "starting" && task, routed, routed, routed),
      ...when(phase === "starting", { type: "approval.needed", id, reason: "?", deadline: soon }),
      ...when(approval, { type: "approval.given", id, approved: flip(), decider: {} }),
      ...when(approval && !task, routed),
      ...when(hasJob && background, { type: "relay", news: { type: "question", id } }),
      ...when(hasJob, result, { type: pick(["tool.notice", "tool.progress"]), id, text: "half" }),
      ...when(hasJob && background, {
        type: "tool.deferred",
        id,
        remote: { deadline: soon, child: pick([child, undefined]) },
      }),
      ...when(hasJob, {
        type: "tool.spawn",
        id: `${id}/${pick([1, 2])}`,
        remote: { deadline: soon, child, owner: id },
        input: "{}",
      }),
      ...when(task && phase !== "over", { type: "task.news", id, status, content: "" }),
      ...when(task === "running" && flip(), { type: "task.cancel", id }),
    ];
  };
  const ofWaiting = ({ id, event, stage, note }) => [
    ...when(
      stage === "routing" || stage === "triage",
      ...[pick(["cancel", "preempt", "queue", "parallel", "record"]), "failed"].map((verdict) => ({
        type: "router.done",
        id,
        verdict,
      })),
    ),
    ...when(
      stage === "aside",
      pick([
        { type: "queue", event },
        { type: "record", event, note: { type: "answered", answer: "" } },
      ]),
    ),
    ...when(event.expiresAt && (!note || note.type === "recorded") && flip(), {
      type: "record",
      event,
      note: { type: "expired" },
    }),
    ...when(flip() && !context.unreadMetadata.some((each) => each.id === id), {
      type: "metadata",
      patch: { now },
      whenRead: id,
    }),
    // An event with the id of one that waits takes its place.
    ...when(
      !note && flip() && flip(),
      { type: pick(["queue", "parallel"]), event },
      { type: "withdraw", id },
    ),
  ];
  const rewind = {
    type: "rewind",
    calls: context.calls.filter(flip).map((call) => call.id),
    entries: [{ type: "rewind", keep: 0 }],
    outputs: [{ type: "rewind", before: id, from: 1, ids: [] }],
  };
  const rare = [
    { type: "cancel", mode: "halt", event: pick([event, undefined]) },
    { type: "cancel", mode: "cancel", event },
    { type: "cancel", mode: "preempt", event },
    { type: "cancel", mode: "preempt", ahead: { id, strategy: "preempt", rule: "explicit" } },
    { type: "record", event, note: { type: pick(["quiet", "parked", "expired", "recorded"]) } },
    { type: "plugin.put", record: { id: "c", type: "x", data: 1, when: pick([soon, "now", "never"]) } },
    { type: "plugin.drop", id: "c" },
    relayed,
    { type: "metadata", patch: { now } },
    { type: "cleared", crashes: 1 },
    { type: pick(["created", "resume", "closing"]) },
    { type: "recovered" },
    { type: "recovered" },
    ...when(!context.parent, { type: "adopted", parent: { ...child, depth: 1 } }),
    ...when(value === "interrupted", { type: "reset" }, rewind, { type: "delete", id }),
  ];
  return [
    pick(rare),
    pick([
      routed,
      { type: "queue", event },
      { type: "parallel", event },
      {
        type: "hold",
        event,
        until: soon,
        stage: pick(["queued", "triage", value === "idle" ? "triage" : "routing"]),
      },
    ]),
    ...when(context.working.length > 0 || context.calls.some(({ remote }) => remote?.child), relayed),
    ...context.inquiries.map(({ id }) => ({ type: "inquiry.forward", id, response })),
    ...when(context.closing, { type: "recovered" }),
    ...when(context.alarm !== null, { type: "alarm", now }),
    ...when(context.stop, { type: "grace.over" }),
    ...when(context.deleting, { type: "review" }, { type: "erased", id: context.deleting }),
    ...when(value === "interrupted", { type: "inbox.done" }, { type: "inbox.done" }),
    ...when(value === "thinking", done(), done(`${id}a`), done(`${id}a`, `${id}b`)),
    ...when(value === "thinking" && flip(), {
      type: "model.failed",
      turn,
      code: "model_failed",
      message: "no",
    }),
    ...when(
      context.queue.some(({ stage, event }) => stage === "triage" && event.replaces),
      { type: "hold", event: { ...event, replaces: "key" }, stage: "triage", until: now },
    ),
    ...context.calls.flatMap(ofCall),
    ...context.queue.flatMap(ofWaiting),
  ];
}

/** Yields each event of a new agent's random life, with what the chart made of it. A seed always gives the same walk. */
export function* randomWalk(chart, { seed, steps }) {
  let random = seed;
  const pick = (items) => {
    random = (Math.imul(random, 1664525) + 1013904223) >>> 0;
    return items[Math.floor((random / 2 ** 32) * items.length)];
  };
  let snapshot = chart.resolveState({ value: "idle", context: { ...newContext(), limits } });
  for (let now = 1; now <= steps; now++) {
    const event = pick(offers(snapshot, pick, now));
    const [next, effects] = transition(chart, snapshot, event);
    snapshot = next;
    yield { event, snapshot, effects };
  }
}
