import { setTimeout as sleep } from "node:timers/promises";
import type { SimulatedCall, SimulatedCallEvent } from "../../simulator/index.ts";
import { now } from "../workload.ts";
import { sentence, turnName } from "./conversation.ts";

/** The carrier's side of one turn. */
export interface LineTimes {
  turn: string;
  lastWordAt: number;
  firstTextAt: number;
}

const BARGE_IN_SHARE = 0.2;
const PATIENCE_MS = 30_000;

const between = (least: number, most: number): number => least + Math.random() * (most - least);

/** The time of the call's next event that `matches`. */
const next = (call: SimulatedCall, matches: (event: SimulatedCallEvent) => boolean): Promise<number> =>
  new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`The call from ${call.from} is stuck.`)), PATIENCE_MS);
    const stop = call.watch((event) => {
      if (!matches(event)) return;
      resolve(now());
      clearTimeout(timer);
      stop();
    });
  });

const replyEnds = (call: SimulatedCall) => next(call, ({ type }) => type === "utterance");

/** Takes turns with the agent, and starts none after `endAt`. */
export async function converse(call: SimulatedCall, endAt: number): Promise<LineTimes[]> {
  const times: LineTimes[] = [];
  await replyEnds(call);
  while (now() < endAt) {
    const turn = turnName(call.from.slice(1), times.length);
    // The partial prompt with the last word is written just before the final one. A time taken after the
    // final one could be late, since that write wakes the worker.
    const [lastWordAt] = await Promise.all([
      next(call, (event) => event.type === "sent" && String(event.frame.voicePrompt).endsWith(turn)),
      call.say(sentence(turn, Math.floor(between(6, 13)))),
    ]);
    const firstTextAt = await next(call, (event) => event.type === "received" && Boolean(event.frame.token));
    times.push({ turn, lastWordAt, firstTextAt });
    if (Math.random() < BARGE_IN_SHARE) await sleep(between(1000, 4000));
    else await replyEnds(call).then(() => sleep(between(300, 800)));
  }
  return times;
}
