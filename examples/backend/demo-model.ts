import { setTimeout as sleep } from "node:timers/promises";
import type { Model, ModelRequest } from "safepoint";
import { scriptedModel } from "safepoint/simulator";

export const DEMO_LABEL = "Scripted model: fixed replies, no AI";

const ADVICE =
  "This reply is scripted, and slow on purpose. Press Stop to cut it off, or reload the page while it " +
  "streams: nothing is lost, and nothing is said twice. Start a message with the word research, and " +
  "three analysts work on it at once.";

const FINDING =
  "A real analyst would now weigh what it knows, say what it is unsure of, and report to its parent. " +
  "This one only reads out its script, a word at a time, so that you can watch it work.";

const SUMMARY = "The analysts have reported. A real model would sum up their findings here.";

/** Awaited before each word. */
type Pace = (word: string, signal: AbortSignal) => Promise<unknown>;

const slowly: Pace = (_, signal) => sleep(40 + 160 * Math.random(), undefined, { signal });

/** Plays both the researcher and its analysts, so that the example runs with no key. */
export function demoModel(pace: Pace = slowly): Model {
  async function say(text: string, { onText, signal }: ModelRequest): Promise<string> {
    for (const word of text.split(/(?<= )/)) {
      await pace(word, signal);
      onText(word);
    }
    return text;
  }

  return scriptedModel((request) => {
    const last = request.messages.at(-1);
    if (!request.tools.some(({ name }) => name === "research")) return say(FINDING, request);
    if (last?.role !== "user") return say(SUMMARY, request);
    // The text may hold several messages and the runtime's notes, of which only a topic is ever repeated.
    const sinceStop = last.text.split(/^\[Halted\]/m).at(-1) ?? "";
    const topic = /^research +(.{1,100})/im.exec(sinceStop)?.[1];
    if (!topic) return say(ADVICE, request);
    const questions = ["The history of", "The present state of", "The outlook for"].map(
      (angle) => `${angle} ${topic}`,
    );
    return { calls: [{ name: "research", input: { questions } }] };
  });
}
