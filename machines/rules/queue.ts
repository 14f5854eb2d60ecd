import { type AgentContext, type Waiting, wakes } from "../context.ts";
import { type AgentEvent, isFromUser, isInbound } from "../event.ts";
import { PARKED } from "../markers.ts";
import { bytesIn, tokensInEvent } from "../size.ts";
import { type ChartEventOf, type Step, upsert } from "../step.ts";
import { sideTurn } from "../turn-stamp.ts";
import { settle, stopAwaiting } from "./settlement.ts";

/** A batch stops at this share of the window, so that the model reads each event before it is summarised. */
const BATCH_SHARE = 0.25;

export const isQueueFull = ({ queue, limits }: AgentContext): boolean =>
  queue.length >= limits.queueSize ||
  queue.reduce((sum, { event }) => sum + bytesIn(event), 0) >= limits.queueBytes;

/** Adds an event to the queue. If it is there already, this changes its stage and keeps its position. */
export function place(step: Step, item: Omit<Waiting, "id">): void {
  const { id } = item.event;
  const before = step.context.queue.find((other) => other.id === id);
  if (before) endJobs(step, before);
  step.context.queue = upsert(step.context.queue, { id, ...item });
  startJobs(step, { id, ...item });
  // A queue that fills up may hold back a report that a tool awaits.
  if (step.context.calls.some(({ remote }) => remote?.owner)) step.raise({ type: "review" });
}

export function startJobs(step: Step, { event, stage, verdict, note }: Waiting): void {
  if (stage === "routing" && !verdict) step.do("askRouter", event);
  if (stage === "aside") step.do("startSide", event);
  if (event.expiresAt !== undefined && !note) step.do("watchExpiry", event);
}

function endJobs(step: Step, { id, event, stage }: Waiting): void {
  if (stage === "routing") step.do("abortRouter", { id });
  if (stage === "aside") step.do("abortSide", { id });
  if (event.expiresAt !== undefined) step.do("forgetExpiry", { id });
  // This message may have kept the gate closed, or kept later verdicts waiting.
  if (stage === "routing" || stage === "unrouted") step.raise({ type: "review" });
}

export function enqueue(step: Step, sent: ChartEventOf<"queue" | "parallel">): void {
  place(step, {
    event: sent.event,
    stage: sent.type === "queue" && sent.awaitVerdict ? "routing" : "queued",
  });
}

export function startSideSession(step: Step, { event }: ChartEventOf<"parallel">): void {
  const { queue, limits } = step.context;
  const running = queue.filter(({ stage }) => stage === "aside").length;
  place(step, { event, stage: running < limits.sideSessions ? "aside" : "queued" });
}

export function addNote(step: Step, { event, note }: ChartEventOf<"record">): void {
  if (note.type === "answered")
    settle(step, event.id, { status: "answered", text: note.answer, turnId: sideTurn(event.id).turnId });
  if (note.type === "expired") {
    settle(step, event.id, { status: "expired", text: "It expired before the agent could read it." });
  }
  if (note.type === "parked") settle(step, event.id, { status: "failed", text: PARKED });
  if (note.type === "quiet" && isInbound(event)) settle(step, event.id, { status: "answered", text: "" });
  if (event.content !== undefined) place(step, { event, stage: "queued", note });
}

/** At a safe point, appends the waiting events as one batch. Notes do not count towards `batchSize`. */
export function consumeBatch(step: Step): void {
  const { context } = step;
  const batch: Waiting[] = [];
  const rest: Waiting[] = [];
  let room = context.limits.batchSize;
  let tokens = BATCH_SHARE * context.limits.contextTokens;
  for (const item of context.queue) {
    if (room > 0 && item.stage !== "aside") tokens -= tokensInEvent(item.event);
    if (tokens < 0 && room < context.limits.batchSize) room = 0;
    const taken = room > 0 && item.stage !== "aside";
    (taken ? batch : rest).push(item);
    if (taken && wakes(item)) room--;
  }
  if (batch.length === 0) return;
  context.queue = rest;

  for (const item of batch) {
    endJobs(step, item);
    const { call } = item.event;
    if (call && call.status !== "notice") stopAwaiting(step, call.id);
  }
  const inbound = batch.filter((item) => wakes(item) && isInbound(item.event)).map(({ event }) => event);
  if (inbound.length > 0) {
    context.open = [
      ...context.open,
      ...inbound.map(({ id }) => ({ id, turn: context.turn + 1, awaits: [] })),
    ];
    context.steps = 0;
    context.hops = hopsAfter(inbound, context.hops);
  }
  step.do("append", { type: "events", items: batch.map(({ event, note }) => ({ event, note })) });
}

/** A batch takes its highest hop count. A user's message resets the count, and a task's report never lowers it. */
function hopsAfter(events: readonly AgentEvent[], before: number): number {
  if (events.some(isFromUser)) return 0;
  return Math.max(...events.map(({ hops, task }) => Math.max(hops ?? 0, task ? before : 0)));
}

/** Appends every batch, so that the model reads an interrupt even if a backlog is ahead of it. */
export function consumeAll(step: Step): void {
  while (step.context.queue.some(({ stage }) => stage !== "aside")) consumeBatch(step);
}

/** Keeps the queue short while an interrupted agent reads through a backlog. */
export function makeRoom(step: Step): void {
  if (isQueueFull(step.context)) consumeAll(step);
}
