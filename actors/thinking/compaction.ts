import { asSafepointError, type SafepointError } from "../../base/error.ts";
import type { DroppedInput } from "../../machines/dropped-input.ts";
import type { Entry } from "../../machines/entry.ts";
import type { Trajectory } from "../../machines/trajectory.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import { summarise } from "./summary.ts";

// Shares of the room that the window leaves for the trajectory. After a compaction it holds the summary,
// and either the newest groups that fit in KEPT or one group of up to LARGEST_GROUP, so it is under FULL.
const FULL = 0.8;
const SUMMARY = 0.2;
const KEPT = 0.25;
const LARGEST_GROUP = 0.5;
const PART = 0.5;

/** After an overflow, the room is taken to be this share of what was sent. */
const SHRINK = 0.6;

/** A summary that no request has passed with yet, kept so that an outage or an interrupt does not waste it. */
export interface PendingSummary {
  text: string;
  replaces: number;
  /** The last entry that it stands for. */
  last: Entry | undefined;
}

export const canShrink = (trajectory: Trajectory, room: number): boolean => trajectory.tokens > FULL * room;

/** A first message that would fit in 4,096 tokens at one a byte is unlikely to be the cause. Later, even a small window must be met. */
export const leastRoom = ({ entries }: Trajectory): number =>
  entries.some(({ type }) => type === "assistant" || type === "failure") ? 500 : 1300;

/** The room to try next, after this trajectory has overflowed. */
export function roomAfter(
  { tokens }: Trajectory,
  {
    room,
    least,
    refusal,
    overhead = 0,
  }: { room: number; least: number; refusal?: SafepointError; overhead?: number },
): number {
  const kept = (refusal as Partial<DroppedInput> | undefined)?.keptTokens ?? Infinity;
  return Math.max(Math.min(SHRINK * Math.min(room, tokens), kept - overhead), least);
}

/** Edits that make a trajectory much shorter without a summary. They are only ever tried, and never kept. */
export function roughCut(trajectory: Trajectory): Entry[] {
  const { entries, largestGroup, tokens } = trajectory;
  const replaces = entries.findLastIndex(({ type }) => type === "assistant");
  const edits: Entry[] = replaces > 0 ? [{ type: "summary", text: "(Left out.)", replaces, tasks: [] }] : [];
  if (largestGroup > tokens / 2 && largestGroup > 1000) edits.push({ type: "clip", tokens: 250 });
  return edits;
}

interface Options {
  trajectory: Trajectory;
  room: number;
  signal: AbortSignal;
  /** No server has refused this trajectory, so a summary that fails can be put off while it fits. */
  mayWait: boolean;
}

/** The edits that make a trajectory fit. It runs while the agent thinks, when nothing else adds to the trajectory. */
export async function compaction(
  agent: Agent,
  { trajectory: whole, room, signal, mayWait }: Options,
): Promise<Entry[]> {
  const limit = Math.floor(LARGEST_GROUP * room);
  const clip: Entry[] = whole.largestGroup > limit ? [{ type: "clip", tokens: limit }] : [];
  const trajectory = whole.with(clip);
  const old = trajectory.oldPart(KEPT * room);
  if (!canShrink(trajectory, room) || old.messages.length === 0) return clip;

  const editsFor = ({ text, replaces }: PendingSummary): Entry[] => {
    const running = agent.context().calls.filter(({ task }) => task === "running");
    return [
      ...clip,
      { type: "summary", text, replaces, tasks: running.map(({ id, name }) => ({ id, name })) },
    ];
  };
  const pending = agent.thinking.pendingSummary;
  if (
    pending &&
    whole.entries[pending.replaces - 1] === pending.last &&
    !canShrink(whole.with(editsFor(pending)), room)
  )
    return editsFor(pending);

  const canWait = mayWait && trajectory.tokens <= room;
  try {
    const sizes = { partTokens: PART * room, tokens: SUMMARY * room };
    const text = await summarise(agent, old.messages, { ...sizes, signal, mustFinish: !canWait });
    agent.thinking.pendingSummary = { text, replaces: old.entries, last: whole.entries[old.entries - 1] };
    return editsFor(agent.thinking.pendingSummary);
  } catch (thrown) {
    if (signal.aborted || !canWait) throw thrown;
    emitError(agent, asSafepointError(thrown, "model_failed"), "A summary failed, and is put off.");
    return clip;
  }
}
