import { type AgentContext, awaitsApproval, type Waiting, wantsOwnTurn } from "../context.ts";
import { type AgentEvent, isFromUser, isInbound } from "../event.ts";
import type { Outcome } from "../output.ts";
import { PARKED } from "../placeholders.ts";
import { bytesIn, tokensInEvent } from "../size.ts";
import { type ChartEventOf, type Step, upsert } from "../step.ts";
import { sideTurn } from "../turn-stamp.ts";
import { overruleTasks } from "./calls.ts";
import { applyReadMetadata, dropUnreadMetadata } from "./metadata.ts";
import { settle, stopAwaiting } from "./settlement.ts";

/** A batch stops at this share of the window, so that the model reads each event before it is summarised. */
const BATCH_SHARE = 0.25;

/** A queue is replaced, and never changed. Adding one up at each event would make a backlog cost its length times the queue's. */
const queueSizes = new WeakMap<readonly Waiting[], number>();

function bytesInQueue(queue: readonly Waiting[]): number {
  if (queue.length === 0) return 0;
  const size = queueSizes.get(queue) ?? queue.reduce((sum, { event }) => sum + bytesIn(event), 0);
  queueSizes.set(queue, size);
  return size;
}

export const isQueueFull = ({ queue, limits }: AgentContext): boolean =>
  queue.length >= limits.queueSize || bytesInQueue(queue) >= limits.queueBytes;

export const isRecorded = ({ note }: Waiting): boolean => note?.type === "recorded";

export const senderOf = ({ source, channel, task }: AgentEvent): string =>
  JSON.stringify([Object.entries(source).sort(), channel, task?.id]);

/** A side session has read its event, and the model must hear of the end of a task. */
const isReplaceable = ({ stage, note, event: { task } }: Waiting): boolean =>
  stage !== "aside" && note?.type !== "answered" && (!task || task.status === "running");

/** The unread events with this one's key. A key holds for one sender, so nobody can replace another's event. */
export const replacedBy = (event: AgentEvent, queue: readonly Waiting[]): Waiting[] =>
  event.replaces === undefined
    ? []
    : queue.filter(
        (item) =>
          item.event.replaces === event.replaces &&
          isReplaceable(item) &&
          senderOf(item.event) === senderOf(event),
      );

/** Takes an event out of the queue, so that the model never reads it. One with a note has settled already. */
export function remove(step: Step, item: Waiting, outcome: Outcome): void {
  endJobs(step, item);
  step.context.queue = step.context.queue.filter((other) => other !== item);
  dropUnreadMetadata(step, item.id);
  if (!item.note) settle(step, item.id, outcome);
}

/** Adds an event to the queue. If it is there already, this changes its stage and keeps its position. */
export function place(step: Step, item: Omit<Waiting, "id">): void {
  const { id } = item.event;
  const before = step.context.queue.find((other) => other.id === id);
  if (before) endJobs(step, before);
  for (const old of before ? [] : replacedBy(item.event, step.context.queue)) {
    // An event that has expired must not take a valid one with it.
    if (item.note?.type !== "expired" || old.note?.type === "expired")
      remove(step, old, { status: "expired", text: `Event ${id} replaced it before the agent read it.` });
  }
  const { queue } = step.context;
  step.context.queue = before ? upsert(queue, { id, ...item }) : [...queue, { id, ...item }];
  if (!before) queueSizes.set(step.context.queue, bytesInQueue(queue) + bytesIn(item.event));
  // As a key, each old copy of a long queue would last until a full garbage collection.
  queueSizes.delete(queue);
  startJobs(step, { id, ...item });
  // A queue that fills up may hold back a report that a tool awaits, and no event waits for an approval.
  if (step.context.calls.some((call) => call.remote?.owner || awaitsApproval(call)))
    step.raise({ type: "review" });
}

export function startJobs(step: Step, { event, stage, verdict, note }: Waiting): void {
  if ((stage === "routing" || stage === "triage") && !verdict) step.do("askRouter", event);
  if (stage === "aside") step.do("startSide", event);
  if (event.expiresAt !== undefined && (!note || note.type === "recorded")) step.do("watchExpiry", event);
}

function endJobs(step: Step, { id, event, stage }: Waiting): void {
  if (stage === "routing" || stage === "triage") step.do("abortRouter", { id });
  if (stage === "aside") step.do("abortSide", { id });
  if (event.expiresAt !== undefined) step.do("forgetExpiry", { id });
  // This message may have kept the gate closed, or kept later verdicts waiting.
  if (stage === "routing" || stage === "unrouted") step.raise({ type: "review" });
}

/** A safe point can come between a verdict and the chart's event that carries it out, and take its message. */
export const wasTaken = (
  { context }: Step,
  { event, byVerdict }: { event?: AgentEvent; byVerdict?: boolean },
): boolean => byVerdict === true && !context.queue.some(({ id }) => id === event?.id);

export function enqueue(step: Step, sent: ChartEventOf<"queue" | "parallel">): void {
  const { awaitVerdict, unrouted } = sent.type === "queue" ? sent : {};
  place(step, { event: sent.event, stage: unrouted ? "unrouted" : awaitVerdict ? "routing" : "queued" });
}

export function startSideSession(step: Step, sent: ChartEventOf<"parallel">): void {
  if (wasTaken(step, sent)) return;
  const { queue, limits } = step.context;
  const running = queue.filter(({ stage }) => stage === "aside").length;
  place(step, { event: sent.event, stage: running < limits.sideSessions ? "aside" : "queued" });
}

export function addNote(step: Step, { event, note, data }: Omit<ChartEventOf<"record">, "type">): void {
  // An event with a note has settled. Its note may change, as when it expires or its answer is cut off.
  if (!step.context.queue.some((item) => item.id === event.id && item.note))
    settleNote(step, { event, note, data });
  if (note.type === "expired") dropUnreadMetadata(step, event.id);
  if (event.content !== undefined) place(step, { event, stage: "queued", note });
}

function settleNote(step: Step, { event, note, data }: Omit<ChartEventOf<"record">, "type">): void {
  if (note.type === "answered")
    settle(step, event.id, {
      status: "answered",
      text: note.answer,
      ...(data !== undefined && { data }),
      turnId: sideTurn(event.id).turnId,
    });
  if (note.type === "expired") {
    settle(step, event.id, { status: "expired", text: "It expired before the agent could read it." });
  }
  if (note.type === "parked") settle(step, event.id, { status: "failed", text: PARKED });
  if (note.type === "recorded" || (note.type === "quiet" && isInbound(event)))
    settle(step, event.id, { status: "answered", text: "" });
}

/** At a safe point, appends the waiting events as one batch. Those that are meant to join a turn do not count towards `batchSize`. */
export const consumeBatch = (step: Step): void => consume(step, { takesAll: false });

function consume(step: Step, { takesAll }: { takesAll: boolean }): void {
  const { context } = step;
  const isMidTurn = context.open.some(({ awaits }) => awaits.length === 0);
  const keepsApart = !takesAll && !(context.queue.some(wantsOwnTurn) && isQueueFull(context));
  const batch: Waiting[] = [];
  let hasUnhandled = false;
  let room = context.limits.batchSize;
  let tokens = BATCH_SHARE * context.limits.contextTokens;
  for (const item of context.queue) {
    if (item.stage === "aside") continue;
    const isApart = keepsApart && wantsOwnTurn(item);
    if (isApart && isMidTurn) continue;
    if (isApart && hasUnhandled) break;
    tokens -= tokensInEvent(item.event);
    if (room === 0 || (tokens < 0 && hasUnhandled)) break;
    batch.push(item);
    if (isApart) break;
    hasUnhandled ||= !item.note;
    if (!item.note && !item.event.waitMs && item.stage !== "triage") room--;
  }
  // The gate opens when such a message leaves the queue. The model reads what was skipped with it, and may call again.
  const results = batch.some(mayObject) ? overruleTasks(step) : [];
  appendBatch(step, [
    ...batch,
    ...results.map((event): Waiting => ({ id: event.id, event, stage: "queued" })),
  ]);
}

/** No verdict has said that this message leaves the calls before it alone. */
const mayObject = ({ stage, verdict }: Waiting): boolean =>
  stage === "unrouted" ||
  (stage === "routing" && verdict !== "queue" && verdict !== "parallel" && verdict !== "record");

export function appendBatch(step: Step, batch: readonly Waiting[]): void {
  if (batch.length === 0) return;
  const { context } = step;
  const taken = new Set(batch);
  context.queue = context.queue.filter((item) => !taken.has(item));

  for (const item of batch) {
    endJobs(step, item);
    const { call } = item.event;
    if (call && call.status !== "notice") stopAwaiting(step, call.id);
  }
  const inbound = batch.filter(({ event, note }) => !note && isInbound(event)).map(({ event }) => event);
  if (inbound.length > 0) {
    context.open = [
      ...context.open,
      ...inbound.map(({ id, output }) => ({
        id,
        turn: context.turn + 1,
        awaits: [],
        ...(output && { output }),
      })),
    ];
    context.steps = 0;
    context.hops = hopsAfter(inbound, context.hops);
  }
  applyReadMetadata(step);
  step.do("append", { type: "events", items: batch.map(({ event, note }) => ({ event, note })) });
}

/** A batch takes its highest hop count. A user's message resets the count, and a task's report never lowers it. */
function hopsAfter(events: readonly AgentEvent[], before: number): number {
  if (events.some(isFromUser)) return 0;
  return Math.max(...events.map(({ hops, task }) => Math.max(hops ?? 0, task ? before : 0)));
}

/** Appends every batch, so that the model reads an interrupt even if a backlog is ahead of it. */
export function consumeAll(step: Step): void {
  while (step.context.queue.some(({ stage }) => stage !== "aside")) consume(step, { takesAll: true });
}

/** Keeps the queue short while an interrupted agent reads through a backlog. */
export function makeRoom(step: Step): void {
  if (isQueueFull(step.context)) consumeAll(step);
}
