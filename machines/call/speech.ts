// The agent's side of the conversation. The carrier gets one utterance at a time, so that its reports are unambiguous.

import { upsert } from "../step.ts";
import type { CallContext, CallEventOf, CallStep, LineAction, Speech } from "./context.ts";
import { charsPlayed, isSpeakable } from "./words.ts";

/** Half of an ordinary speed, so this timer fires only if the carrier never says that it has finished. */
const SLOWEST_MS_PER_CHAR = 130;
const LONGEST_DELAY_MS = 5000;

const isSpeech = (item: Speech | LineAction | undefined): item is Speech =>
  item?.type === "reply" || item?.type === "secret";

export const hasSpeech = ({ waiting: [next], keys }: CallContext): boolean =>
  keys === "" && isSpeech(next) && isSpeakable(next.text.slice(next.from));

/** Notes how much of a message the other party gets. A secret is noted nowhere. */
function noteSaid({ context }: CallStep, { type, id, text }: Speech, chars = text.length): void {
  if (type === "secret") return;
  context.said = upsert(context.said, { id, text: text.slice(0, chars) });
  context.unanswered = text.slice(0, chars) || context.unanswered;
}

function store(step: CallStep): void {
  const { said, playing } = step.context;
  step.do({ type: "store", checkpoint: { said, playing: playing?.type === "reply" ? playing : null } });
}

export function awaitPlayed(step: CallStep): void {
  const { text = "", from = 0 } = step.context.playing ?? {};
  const ms = LONGEST_DELAY_MS + (text.length - from) * SLOWEST_MS_PER_CHAR;
  step.do({ type: "timer", event: "timeout", ms });
}

/** Gives the carrier the text of `speech` after the first `sent` characters. */
function send(step: CallStep, speech: Speech, sent: number): void {
  step.context.playing = speech;
  noteSaid(step, speech);
  store(step);
  step.do({ type: "say", text: speech.text.slice(sent), last: speech.complete });
  awaitPlayed(step);
}

export function startSpeech(step: CallStep): void {
  const { context } = step;
  const [next, ...waiting] = context.waiting;
  if (!isSpeech(next)) return;
  Object.assign(context, { waiting, isSuperseded: false, owesAnswer: false });
  send(step, next, next.from);
}

export function addReply(step: CallStep, { id, text, complete }: CallEventOf<"reply">): void {
  const { context } = step;
  const { playing, waiting } = context;
  if (playing?.id === id) {
    if (!playing.complete) send(step, { ...playing, text, complete }, playing.text.length);
    return;
  }
  const from = waiting.filter(isSpeech).find((each) => each.id === id)?.from ?? 0;
  const speech: Speech = { type: "reply", id, text, complete, from };
  if (complete && !isSpeakable(text.slice(from))) {
    context.waiting = waiting.filter((each) => each.id !== id);
    if (from > 0) noteSaid(step, speech);
  } else context.waiting = upsert(waiting, speech);
  step.review();
}

export function addAction(step: CallStep, { action }: CallEventOf<"action">): void {
  step.context.waiting = upsert(step.context.waiting, action);
  step.review();
}

/** A secret that the carrier has is played to its end, and so is `done`. */
export function dropAction(step: CallStep, { id }: CallEventOf<"action.withdrawn">): void {
  const { context } = step;
  if (!context.waiting.some((each) => each.id === id)) return;
  context.waiting = context.waiting.filter((each) => each.id !== id);
  step.do({ type: "done", id, dropped: true });
  step.review();
}

/** Keys wait for the agent's own speech, but not for a pause: a menu listens while it talks. */
export const hasKeys = ({ playing, waiting: [next] }: CallContext): boolean =>
  !playing && next?.type === "keys";

export function pressKeys(step: CallStep): void {
  const { context } = step;
  const [next, ...waiting] = context.waiting;
  if (!next) return;
  Object.assign(context, { waiting, owesAnswer: false });
  step.do({ type: "press", keys: next.text });
  step.do({ type: "done", id: next.id });
  step.review();
}

export function finishSpeech(step: CallStep): void {
  const { playing, isSuperseded } = step.context;
  step.context.playing = null;
  store(step);
  if (playing?.type === "secret" && !isSuperseded) step.do({ type: "done", id: playing.id });
}

/** After a reconnect, a report lacks what the earlier line was told. */
const charsHeard = ({ text, from, played = from }: Speech, report: string): number =>
  Math.max(played, from + charsPlayed(text.slice(from), report));

export function noteProgress(step: CallStep, { played }: CallEventOf<"progress">): void {
  const { playing } = step.context;
  step.context.playing = playing && { ...playing, played: charsHeard(playing, played) };
  store(step);
}

/** The carrier has stopped. The rest of the speech waits, in case nobody meant to interrupt. */
export function pauseSpeech(step: CallStep, { played }: CallEventOf<"interrupted">): void {
  const { context } = step;
  const { playing, isSuperseded } = context;
  if (!playing) return;
  const chars = charsHeard(playing, played);
  if (playing.complete && !isSpeakable(playing.text.slice(chars))) {
    finishSpeech(step);
    return;
  }
  context.playing = null;
  if (!isSuperseded) {
    context.waiting = [{ ...playing, from: chars, played: undefined }, ...context.waiting];
    context.unanswered = "";
    noteSaid(step, playing, chars);
  } else if (playing.type === "reply") step.do({ type: "heard", messageId: playing.id, chars });
  store(step);
}

/** Drops all that the carrier does not have. What it has, it will play. */
export function dropSpeech(step: CallStep): void {
  const { context } = step;
  const { playing, isSuperseded } = context;
  if (playing && !playing.complete) step.do({ type: "say", text: "", last: true });
  if (playing?.type === "secret" && !isSuperseded) step.do({ type: "done", id: playing.id });
  Object.assign(context, {
    playing: playing && { ...playing, complete: true },
    isSuperseded: true,
    waiting: [],
  });
}
