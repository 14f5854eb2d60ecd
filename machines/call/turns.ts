// The other party's side of the conversation: when their words give the agent a turn.

import type { CallContext, CallEventOf, CallStep, TurnCause } from "./context.ts";
import { dropSpeech } from "./speech.ts";
import { hasJustAsked, isFiller, isSpeakable } from "./words.ts";

export const WAIT_MS = {
  /** For the words of an interruption. Without any it was a noise, and the speech goes on. */
  paused: 2000,
  /** For the end of a sentence whose words have stopped coming. */
  listening: 5000,
  /** For a tool, before the agent is told to say something meanwhile. */
  quiet: 2000,
  /** For the next key. */
  keys: 1500,
};

function giveTurn(step: CallStep, cause: TurnCause): void {
  const { context } = step;
  dropSpeech(step);
  step.do({ type: "turn", cause, said: context.said });
  context.said = [];
  context.owesAnswer = cause.type !== "silence";
  if ("text" in cause) context.unanswered = "";
}

export function connect(step: CallStep, { checkpoint }: CallEventOf<"connected">): void {
  Object.assign(step.context, checkpoint, { unanswered: checkpoint?.said.at(-1)?.text ?? "" });
  giveTurn(step, { type: "resume" });
}

/** A filler says only "go on" while the agent has more to say or do, unless it has just asked a question. */
export function isBackchannel(context: CallContext, text: string): boolean {
  const { playing, waiting, agent, unanswered } = context;
  const goesOn = playing !== null || waiting.length > 0 || agent !== "idle";
  // While the carrier plays on, nobody knows how far it is, so any question in the text may be the last thing heard.
  const hasAsked = playing ? /[?？؟]/.test(unanswered) : hasJustAsked(unanswered);
  return !isSpeakable(text) || (goesOn && !hasAsked && isFiller(text));
}

export function passOnWords(step: CallStep, { text, final }: CallEventOf<"words">): void {
  if (isSpeakable(text)) step.do({ type: final ? "record" : "partial", text });
}

export function answerWords(step: CallStep, { text }: CallEventOf<"words">): void {
  giveTurn(step, { type: "words", text });
}

export function addKey(step: CallStep, { key }: CallEventOf<"key">): void {
  step.context.keys += key;
  if (key === "#") answerKeys(step);
  else step.do({ type: "timer", event: "keys.timeout", ms: WAIT_MS.keys });
}

export function answerKeys(step: CallStep): void {
  const { keys } = step.context;
  step.context.keys = "";
  if (keys) giveTurn(step, { type: "keys", text: keys });
}

/** The rest of a message will never come. If some of it was heard, the model must learn that before it goes on. */
export function dropReply(step: CallStep, { id }: CallEventOf<"reply.lost">): void {
  const { context } = step;
  if (context.said.some((each) => each.id === id)) giveTurn(step, { type: "resume" });
  else context.waiting = context.waiting.filter((each) => each.id !== id);
  step.review();
}

export function resumeTurn(step: CallStep): void {
  giveTurn(step, { type: "resume" });
}

export function followAgent(step: CallStep, { state }: CallEventOf<"agent">): void {
  step.context.agent = state;
}

export const isDeadAir = ({ agent, owesAnswer, keys }: CallContext): boolean =>
  agent === "tool-running" && owesAnswer && keys === "";

export function breakSilence(step: CallStep): void {
  giveTurn(step, { type: "silence" });
}

export const isLeaving = ({ waiting: [next], keys }: CallContext): boolean =>
  keys === "" && (next?.type === "transfer" || next?.type === "hang-up");

export function leave(step: CallStep): void {
  const { said, waiting } = step.context;
  const [next] = waiting;
  step.do({ type: "close", said, action: next && !("from" in next) ? next : undefined });
}

export function close(step: CallStep): void {
  const { keys, said } = step.context;
  if (keys) answerKeys(step);
  step.do({ type: "close", said: keys ? [] : said });
}
