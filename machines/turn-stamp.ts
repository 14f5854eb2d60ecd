// Which turn an output belongs to, and which events that turn answers.

import { isInTurn, type StoredContext } from "./context.ts";
import type { OutputBody, TurnStamp } from "./output.ts";

/** A turn may read a whole backlog, and its outputs must stay small. Each event's `settled` still names the turn. */
const MOST_ANSWERS = 100;

const OF_A_TURN = new Set(["message", "reply", "discarded", "tool", "approval", "usage", "error"]);

export const turnIdOf = ({ firstCall }: StoredContext): string => `turn:${firstCall}`;

/** The main turn that is under way, or else the last one. */
export const mainTurn = (context: StoredContext): Required<TurnStamp> => ({
  turnId: turnIdOf(context),
  answers: context.open
    .filter((open) => isInTurn(open, context))
    .slice(-MOST_ANSWERS)
    .map(({ id }) => id),
});

export const sideTurn = (eventId: string): Required<TurnStamp> => ({
  turnId: `side:${eventId}`,
  answers: [eventId],
});

export const isOfSideTurn = ({ turnId }: TurnStamp): boolean => turnId?.startsWith("side:") ?? false;

export const stamped = (output: OutputBody, turn: TurnStamp | undefined): OutputBody =>
  turn && OF_A_TURN.has(output.type) ? { ...output, ...turn } : output;

/** Adds its turn to an output that a rule publishes. */
export function withTurn(output: OutputBody, context: StoredContext): OutputBody {
  if (!OF_A_TURN.has(output.type) || output.copied) return output;
  if (!("callId" in output)) return context.turning ? stamped(output, mainTurn(context)) : output;
  // A task outlives the turn that made its call.
  const turnId = context.calls.find(({ id }) => id === output.callId)?.turnId;
  if (!turnId) return output;
  return stamped(output, turnId === turnIdOf(context) ? mainTurn(context) : { turnId });
}
