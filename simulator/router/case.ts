import type { Json } from "../../base/json.ts";
import type { Strategy } from "../../machines/event.ts";
import type { Work } from "../../machines/router-prompt.ts";

/** A user's message to a busy agent, and what it should do to the work. */
export interface RouterCase {
  id: string;
  language: string;
  work: Work;
  message: string;
  label: Strategy;
  /** Other verdicts that count as correct. */
  alsoAccepted?: readonly Strategy[];
}

/** One piece of work, and the messages that might arrive during it. With no calls, the model is writing. */
export interface Scene {
  request: string;
  said?: string;
  running?: Record<string, Json>;
  imminent?: Record<string, Json>;
  messages: readonly [message: string, label: Strategy, ...alsoAccepted: Strategy[]][];
}

/** An id holds the message's place in its scene, so add new messages at the end. */
export function casesOf(language: string, scenes: Record<string, Scene>): RouterCase[] {
  return Object.entries(scenes).flatMap(([name, scene]) => {
    const calls = [...callsOf(scene.running, true), ...callsOf(scene.imminent, false)];
    const work = { requests: [scene.request], said: scene.said, writing: calls.length === 0, calls };
    return scene.messages.map(([message, label, ...alsoAccepted], index) => {
      return { id: `${language}-${name}-${index + 1}`, language, work, message, label, alsoAccepted };
    });
  });
}

const callsOf = (inputs: Scene["running"], running: boolean): Work["calls"] =>
  Object.entries(inputs ?? {}).map(([name, input]) => ({ name, arguments: JSON.stringify(input), running }));

/** The first of each group, then the second of each, and so on. */
export const alternate = (groups: readonly (readonly RouterCase[])[]): RouterCase[] =>
  groups
    .flatMap((cases) => cases.map((each, place) => ({ each, place })))
    .sort((one, other) => one.place - other.place)
    .map(({ each }) => each);
