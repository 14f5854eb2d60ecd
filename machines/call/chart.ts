import { enqueueActions, setup } from "xstate";
import type { CallContext, CallEffect, CallEvent, CallStep } from "./context.ts";
import * as speech from "./speech.ts";
import * as turns from "./turns.ts";

/** Makes an action of a rule, which changes a copy of the context and emits effects. */
function rule<Event extends CallEvent>(run: (step: CallStep, event: Event) => void) {
  return enqueueActions<CallContext, CallEvent, undefined, CallEvent, never, never, never, never, CallEffect>(
    ({ context, event, enqueue }) => {
      const step: CallStep = {
        context: { ...context },
        do: (effect) => enqueue.emit(effect),
        review: () => enqueue.raise({ type: "review" }),
      };
      run(step, event as Event);
      enqueue.assign(step.context);
    },
  );
}

const wait = (ms: number) => rule((step) => step.do({ type: "timer", event: "timeout", ms }));

/** The other party's words, in each state in which the carrier plays nothing. */
const words = [
  { guard: "isPartial", target: "listening", reenter: true, actions: "passOnWords" },
  { guard: "isBackchannel", target: "quiet", reenter: true, actions: "passOnWords" },
  { target: "quiet", reenter: true, actions: "answerWords" },
] as const;

/**
 * Who has the turn on one line of a phone call. It is pure: it emits what is to be said, stored and sent to the agent,
 * and asks for its timers. The agent's own four states go on beside it.
 */
export const callChart = setup({
  types: {} as { context: CallContext; events: CallEvent; emitted: CallEffect },
  guards: {
    wasPlaying: ({ event }) => event.type === "connected" && Boolean(event.checkpoint?.playing),
    isPartial: ({ event }) => event.type === "words" && !event.final,
    isBackchannel: ({ context, event }) => event.type === "words" && turns.isBackchannel(context, event.text),
    isComplete: ({ context }) => context.playing?.complete === true,
    hasSpeech: ({ context }) => speech.hasSpeech(context),
    hasKeys: ({ context }) => speech.hasKeys(context),
    isLeaving: ({ context }) => turns.isLeaving(context),
    isDeadAir: ({ context }) => turns.isDeadAir(context),
  },
  actions: {
    review: rule((step) => step.review()),
    awaitTool: wait(turns.WAIT_MS.quiet),
    awaitWords: wait(turns.WAIT_MS.paused),
    awaitMoreWords: wait(turns.WAIT_MS.listening),
    awaitPlayed: rule(speech.awaitPlayed),
    addReply: rule(speech.addReply),
    addAction: rule(speech.addAction),
    dropAction: rule(speech.dropAction),
    startSpeech: rule(speech.startSpeech),
    noteProgress: rule(speech.noteProgress),
    pauseSpeech: rule(speech.pauseSpeech),
    finishSpeech: rule(speech.finishSpeech),
    pressKeys: rule(speech.pressKeys),
    connect: rule(turns.connect),
    passOnWords: rule(turns.passOnWords),
    answerWords: rule(turns.answerWords),
    addKey: rule(turns.addKey),
    answerKeys: rule(turns.answerKeys),
    dropReply: rule(turns.dropReply),
    resumeTurn: rule(turns.resumeTurn),
    followAgent: rule(turns.followAgent),
    breakSilence: rule(turns.breakSilence),
    leave: rule(turns.leave),
    close: rule(turns.close),
  },
}).createMachine({
  id: "phone",
  context: {
    said: [],
    playing: null,
    isSuperseded: false,
    waiting: [],
    unanswered: "",
    owesAnswer: false,
    keys: "",
    agent: "idle",
  },
  initial: "connecting",
  states: {
    connecting: {
      on: {
        // The carrier plays on while it has no connection.
        connected: [
          { guard: "wasPlaying", target: "speaking", actions: ["connect", "awaitPlayed"] },
          { target: "quiet", actions: "connect" },
        ],
      },
    },
    // Nobody speaks. Only here does the agent start to.
    quiet: {
      entry: ["awaitTool", "review"],
      on: {
        review: [
          { guard: "hasSpeech", target: "speaking", actions: "startSpeech" },
          { guard: "isLeaving", target: "closed", actions: "leave" },
        ],
        words,
        agent: { target: "quiet", reenter: true, actions: "followAgent" },
        timeout: { guard: "isDeadAir", actions: "breakSilence" },
      },
    },
    speaking: {
      on: {
        progress: { actions: "noteProgress" },
        interrupted: { target: "paused", actions: "pauseSpeech" },
        played: { guard: "isComplete", target: "quiet", actions: "finishSpeech" },
        // These words have not stopped the carrier.
        words: [
          { guard: "isPartial", actions: "passOnWords" },
          { guard: "isBackchannel", actions: "passOnWords" },
          { actions: "answerWords" },
        ],
        timeout: [
          { guard: "isComplete", target: "quiet", actions: "finishSpeech" },
          // The model has stalled, or its worker has died.
          { target: "quiet", actions: ["resumeTurn", "finishSpeech"] },
        ],
      },
    },
    // A sound has stopped the speech, and has brought no words yet.
    paused: { entry: ["awaitWords", "review"], on: { words, timeout: { target: "quiet" } } },
    listening: { entry: "awaitMoreWords", on: { words, timeout: { target: "quiet" } } },
    closed: { on: { "*": {} } },
  },
  on: {
    reply: { actions: "addReply" },
    "reply.lost": { actions: "dropReply" },
    action: { actions: "addAction" },
    "action.withdrawn": { actions: "dropAction" },
    agent: { actions: "followAgent" },
    key: { actions: "addKey" },
    "keys.timeout": { actions: "answerKeys" },
    review: { guard: "hasKeys", actions: "pressKeys" },
    closed: { target: ".closed", actions: "close" },
  },
});
