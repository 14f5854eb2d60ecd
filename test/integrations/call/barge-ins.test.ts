import fc from "fast-check";
import { expect, test } from "vitest";
import { sleep } from "../../../base/clock.ts";
import { manualTool } from "../../support/harness.ts";
import { lastText, setUp, spokenIn, WORD_MS, wholeText } from "./rig.ts";

const pause = fc.integer({ min: 0, max: 12 }).map((halves) => (halves * WORD_MS) / 2);
const reply = fc.record({
  delay: fc.constantFrom(0, 100, 700),
  msPerWord: fc.constantFrom(0, 50, 600),
  words: fc.array(fc.constantFrom("", "", "", ",", ".", "?"), { minLength: 1, maxLength: 9 }),
  callsTool: fc.constantFrom(false, false, true),
});
const move = fc.tuple(pause, fc.constantFrom("words", "words", "filler", "noise", "keys", "drop", "result"));
const conversation = fc.record({
  replies: fc.array(reply, { minLength: 8, maxLength: 8 }),
  moves: fc.array(move, { minLength: 8, maxLength: 8 }),
  last: pause,
});

const wordsIn = (texts) => texts.join(" ").match(/\S+/g) ?? [];
const SEED = Number(process.env.SEED ?? 1);
const conversations = fc.sample(conversation, { seed: SEED, numRuns: Number(process.env.RUNS ?? 25) });

test.each(conversations.map((each, index) => [index, each]))(
  `with random barge-ins the model's transcript is the text that was played (seed ${SEED}, call %i)`,
  async (_, { replies, moves, last }) => {
    const lookup = manualTool("lookup");
    const checks = [];
    let line;
    let count = 0;
    const script = async (request) => {
      const { signal, onText } = request;
      // At other times the carrier may have text that it has yet to play.
      const hasEnded = wholeText(request).includes("The call has ended");
      if (hasEnded || (/^\[Event\] source: phone/.test(lastText(request)) && !line.isSpeaking))
        checks.push({ transcript: wordsIn(spokenIn(request)), played: wordsIn(line.heard) });
      if (hasEnded) return "Summary.";
      const { delay, msPerWord, words, callsTool } = replies[rig.turns().length % replies.length];
      let text = "";
      if (delay) await sleep(rig.clock, delay, signal);
      for (const mark of words) {
        const word = `x${++count}${mark} `;
        text += word;
        onText(word);
        if (msPerWord) await sleep(rig.clock, msPerWord, signal);
      }
      return { text, calls: callsTool ? [{ name: "lookup" }] : [] };
    };
    const rig = await setUp(script, { tools: [lookup] });
    ({ line } = await rig.connect());
    const act = {
      words: () => rig.say(line, "No, wait"),
      filler: () => rig.say(line, "Mm-hmm"),
      noise: () => line.noise(),
      keys: () => line.press("1#"),
      drop: () => line.drop(),
      result: () => lookup.runs.at(-1)?.resolve("Found."),
    };
    for (const [ms, name] of moves) {
      await rig.wait(ms);
      await act[name]();
    }
    await rig.wait(last);
    await line.hangUp();
    await rig.wait(1200);

    expect(wholeText(rig.lastTurn())).toContain("The call has ended");
    expect(checks.map(({ transcript }) => transcript)).toEqual(checks.map(({ played }) => played));
    expect(wordsIn(line.heard)).toEqual([...new Set(wordsIn(line.heard))]);
    expect(lookup.runs.filter(({ signal }) => signal.aborted)).toEqual([]);
  },
);
