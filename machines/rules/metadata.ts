// An event's metadata takes effect when the model reads the event. A call keeps that under which it was made.

import type { Call, StoredContext } from "../context.ts";
import type { Metadata } from "../event.ts";
import type { ChartEventOf, Step } from "../step.ts";

/** Applies the patches in order. `null` removes a key. */
export function merge(metadata: Metadata, patches: readonly Metadata[]): Metadata {
  const merged = new Map([metadata, ...patches].flatMap((each) => Object.entries(each)));
  return Object.fromEntries([...merged].filter(([, value]) => value !== null));
}

const versionAt = ({ pastMetadata }: StoredContext, modelCall = 0) =>
  pastMetadata.find(({ through }) => through >= modelCall);

export const metadataOfCall = (context: StoredContext, call: Pick<Call, "modelCall">): Metadata =>
  versionAt(context, call.modelCall)?.metadata ?? context.metadata;

/** What a side session runs with. */
export function metadataWithEvent(context: StoredContext, id: string): Metadata {
  const unread = context.unreadMetadata.find((each) => each.id === id);
  return unread ? merge(context.metadata, [unread.patch]) : context.metadata;
}

export function setMetadata(step: Step, { patch, whenRead: id }: ChartEventOf<"metadata">): void {
  if (id === undefined) change(step, [patch]);
  else step.context.unreadMetadata = [...step.context.unreadMetadata, { id, patch }];
}

export function dropUnreadMetadata({ context }: Step, id: string): void {
  if (context.unreadMetadata.some((each) => each.id === id))
    context.unreadMetadata = context.unreadMetadata.filter((each) => each.id !== id);
}

/**
 * Applies the metadata of the events that have left the queue. An event that needs no answer, such as one that a
 * side session has handled, must not change whom the model works for: it waits for that work, and yields to new events.
 */
export function applyReadMetadata(step: Step): void {
  const { context } = step;
  if (context.unreadMetadata.length === 0) return;
  const queued = new Set(context.queue.map(({ id }) => id));
  const open = new Set(context.open.map(({ id }) => id));
  const read = context.unreadMetadata.filter(({ id }) => !queued.has(id));
  const toAnswer = read.filter(({ id }) => open.has(id));
  const isAtWork = context.turning || context.open.some(({ turn }) => turn <= context.turn);
  if (read.length === 0 || (toAnswer.length === 0 && isAtWork)) return;
  context.unreadMetadata = context.unreadMetadata.filter(({ id }) => queued.has(id));
  const inOrder = [...read.filter(({ id }) => !open.has(id)), ...toAnswer];
  change(
    step,
    inOrder.map(({ patch }) => patch),
  );
}

function change(step: Step, patches: readonly Metadata[]): void {
  const { context } = step;
  const { turn, metadata, pastMetadata } = context;
  const changed = merge(metadata, patches);
  if (JSON.stringify(changed) === JSON.stringify(metadata)) return;
  if (!versionAt(context, turn))
    context.pastMetadata = [...pastMetadata, { id: String(turn), through: turn, metadata }];
  context.metadata = changed;
  forgetPastMetadata(step);
  step.do("notify", { type: "metadataChanged" });
}

/** Keeps only what a call, or the model call under way, may still need. */
export function forgetPastMetadata({ context }: Step): void {
  if (context.pastMetadata.length === 0) return;
  const needed = context.calls.filter(({ phase }) => phase !== "over").map(({ modelCall }) => modelCall);
  if (context.turning) needed.push(context.turn);
  const versions = new Set(needed.map((modelCall) => versionAt(context, modelCall)));
  context.pastMetadata = context.pastMetadata.filter((each) => versions.has(each));
}
