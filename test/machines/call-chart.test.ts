import { callChart } from "safepoint/call";
import { describe, expect, test } from "vitest";
import { initialTransition, transition } from "xstate";
import { charsPlayed, hasJustAsked, isFiller } from "../../machines/call/words.ts";
import { nameOf, transitionsOf, transitionTaken } from "./transitions.ts";

const SECRET = "4 9";
const reply = (text, complete) => ({ type: "reply", id: "m", text, complete });
const words = (text, final = true) => ({ type: "words", text, final });
const CHECKPOINT = {
  said: [{ id: "old", text: "Hi" }],
  playing: { type: "reply", id: "old", text: "Hi", complete: false, from: 0 },
};

/** All that the line, the agent and the timers may do next: with one message, and one action at a time. */
function possible({ value, context }) {
  if (value === "connecting")
    return [undefined, CHECKPOINT].map((checkpoint) => ({ type: "connected", checkpoint }));
  if (value === "closed") return [words("Hello"), reply("Hi", true), { type: "key", key: "#" }];
  const items = [context.playing, ...context.waiting];
  const message = items.find((item) => item?.id === "m");
  const isNew = !message && !context.said.some(({ id }) => id === "m");
  const actions = [
    { type: "keys", id: "a", text: "1" },
    { type: "hang-up", id: "a", text: "" },
    { type: "secret", id: "a", text: SECRET, complete: true, from: 0 },
  ];
  return [
    ...[words("No", false), words("No"), words("Mm-hmm")],
    ...["", "One", "4", "One two"].map((played) => ({ type: "interrupted", played })),
    { type: "progress", played: "One" },
    ...["played", "timeout", "keys.timeout", "closed"].map((type) => ({ type })),
    ...(context.keys ? [] : [{ type: "key", key: "1" }]),
    ...["idle", "tool-running"].map((state) => ({ type: "agent", state })),
    ...(isNew ? [reply("One", false), reply("...", true)] : []),
    ...(message && !message.complete ? [reply("One two.", true), { type: "reply.lost", id: "m" }] : []),
    ...(items.some((item) => item?.id === "a")
      ? [{ type: "action.withdrawn", id: "a" }]
      : actions.map((action) => ({ type: "action", action }))),
  ];
}

function step(from, event) {
  const [to, actions] = transition(callChart, from, event);
  const effects = actions.filter(({ type }) => type === "xstate.emit").map(({ params }) => params.event);
  return { from, event, to, effects };
}

/** It leaves out what no guard or rule can read: no text here is a question. */
function keyOf({ value, context: { unanswered, isSuperseded, owesAnswer, agent, ...context } }) {
  const flags = [context.playing && isSuperseded, owesAnswer, agent];
  return JSON.stringify(value === "closed" ? value : [value, context, flags]);
}

const [initial] = initialTransition(callChart);
const reached = new Map([[keyOf(initial), initial]]);
const steps = [];
for (const from of reached.values())
  for (const event of possible(from)) {
    const next = step(from, event);
    steps.push(next);
    if (!reached.has(keyOf(next.to))) reached.set(keyOf(next.to), next.to);
    if (reached.size > 10_000) throw new Error("The chart has too many states.");
  }
const snapshots = [...reached.values()];
const distinct = (items) => [...new Set(items)].sort();
const emitting = (test) => steps.filter(({ effects }) => effects.some(test));
const isSpeech = ({ type, text }) => type === "say" && text !== "";

describe("in every state that a line can reach", () => {
  test("each transition is taken from one", () => {
    const taken = steps.flatMap(({ from, event }) => (from.can(event) ? transitionTaken(from, event) : []));
    // No snapshot is seen before the chart has reviewed it, so these show by their effects.
    const reviews = distinct(
      steps.flatMap(({ effects }) => effects.map(({ type, action }) => action?.type ?? type)),
    );
    expect(reviews).toEqual(expect.arrayContaining(["say", "press", "hang-up"]));
    const declared = transitionsOf(callChart).filter(({ eventType }) => !["review", "*"].includes(eventType));
    expect(distinct(taken)).toEqual(declared.map(nameOf).sort());
  });

  test("it is speaking exactly while the carrier has an utterance", () => {
    const open = snapshots.filter(({ value }) => value !== "closed");
    expect(distinct(open.map(({ value, context }) => `${value} ${context.playing !== null}`))).toEqual([
      "connecting false",
      "listening false",
      "paused false",
      "quiet false",
      "speaking true",
    ]);
  });

  test("it never starts to speak, or hangs up, while the other party speaks or presses keys", () => {
    const starts = emitting((effect) => isSpeech(effect) || effect.action).filter(
      ({ from }) => from.value === "listening" || from.value === "paused",
    );
    expect(distinct(starts.map(({ event }) => `${event.type} ${event.text}`))).toEqual([
      "timeout undefined",
      "words Mm-hmm",
    ]);
    const begun = emitting(isSpeech).filter(({ from }) => from.value !== "speaking");
    expect(distinct(begun.map(({ to }) => to.context.keys))).toEqual([""]);
  });

  test("a reply is stored as said before the line gets it", () => {
    const orders = emitting((effect) => isSpeech(effect) && !SECRET.endsWith(effect.text)).map(
      ({ effects }) => {
        const at = effects.findIndex(isSpeech);
        return effects[at - 1].checkpoint.said.at(-1).text.endsWith(effects[at].text);
      },
    );
    expect(distinct(orders)).toEqual([true]);
  });

  test("a secret goes only to the line", () => {
    const carrying = steps.flatMap(({ effects }) =>
      effects.filter((each) => /[49]"/.test(JSON.stringify(each))),
    );
    expect(distinct(carrying.map(({ type }) => type))).toEqual(["say"]);
  });

  test("a sound without words gives the agent no turn", () => {
    const causes = emitting(({ type }) => type === "turn").map(({ event }) => event.type);
    expect(distinct(causes)).toEqual([
      "closed",
      "connected",
      "keys.timeout",
      "reply.lost",
      "timeout",
      "words",
    ]);
  });

  test("after a turn, nothing that waited is spoken or done", () => {
    const after = emitting(({ type }) => type === "turn").map(({ to }) => to.context.waiting.length);
    expect(distinct(after)).toEqual([0]);
  });

  test("each state but quiet sets a timer, and the timers alone bring out all that is complete", () => {
    const entered = steps.filter(({ from, to }) => from.value !== to.value && to.value !== "closed");
    expect(entered.filter(({ effects }) => !effects.some(({ event }) => event === "timeout"))).toEqual([]);
    const timers = ["keys.timeout", "timeout", "timeout", "timeout", "timeout"].map((type) => ({ type }));
    const ends = snapshots
      .filter(({ value }) => value !== "connecting")
      .map((from) => timers.reduce((snapshot, event) => step(snapshot, event).to, from))
      .map(({ value, context: { waiting } }) =>
        value === "closed" ? value : `${value} ${waiting.length === 0 || waiting[0].complete === false}`,
      );
    expect(distinct(ends)).toEqual(["closed", "quiet true"]);
  });

  test("a closed line does nothing", () => {
    const after = steps.filter(({ from }) => from.value === "closed");
    expect(distinct(after.map(({ to, effects }) => `${to.value} ${effects.length}`))).toEqual(["closed 0"]);
  });
});

test.each([
  ["Your order ships on Monday.", "Your order", "Your order"],
  ["Well, it's $4.50 in all.", "well its 450", "Well, it's $4.50"],
  ["Yes, of course.", "Yes", "Yes,"],
  ["Hello. It ships on Monday.", "It ships", "Hello. It ships"],
  ["你好,请稍等。", "你好", "你好,"],
  ["İyi günler, efendim.", "İyi günler", "İyi günler,"],
  ["Hello there.", "", ""],
  ["Hello there.", "Hello there, and more", "Hello there."],
])("of %j, a report of %j means that %j was heard", (utterance, played, heard) => {
  expect(utterance.slice(0, charsPlayed(utterance, played))).toBe(heard);
});

test("fillers are known however they are spelt, and nothing else is", () => {
  const fillers = ["Mm-hmm.", "mhm", "Uh huh", "UH-HUH", "Yeah, okay.", "hmm", "Mm", "I see", "嗯嗯", "Sí"];
  const others = [
    "No",
    "uh-uh",
    "mm-mm",
    "Okay?",
    "Yeah, but",
    "wait",
    "oh no",
    "huh",
    "oh oh seven",
    "m".repeat(9999),
  ];
  expect([...fillers, ...others].filter(isFiller)).toEqual(fillers);
});

test("a question counts until the next sentence is over", () => {
  const asked = ["Is that right?", "Is $4.50 right? I can", "对吗?"];
  expect([...asked, "Is that", "Right? Good. Then", ""].filter(hasJustAsked)).toEqual(asked);
});
