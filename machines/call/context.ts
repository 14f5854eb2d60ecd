import type { AgentState } from "../context.ts";
import type { LineEvent } from "./line-event.ts";

/** Text for the line: a message of the model's, or a secret. */
export interface Speech {
  type: "reply" | "secret";
  id: string;
  text: string;
  /** No more text will follow. */
  complete: boolean;
  /** How much of it was heard before an interruption. */
  from: number;
  /** How much of it the carrier has reported as heard, while it plays. */
  played?: number | undefined;
}

/** What a tool does on the line. It waits for the speech before it. */
export interface LineAction {
  type: "keys" | "transfer" | "hang-up";
  id: string;
  /** The keys, or the number. */
  text: string;
}

/** The part of a message that the other party has heard, or will hear unless they interrupt. */
export interface Said {
  id: string;
  text: string;
}

/** What another worker needs, to go on with the call. */
export interface Checkpoint {
  /** Since the agent's last turn. */
  said: Said[];
  playing: Speech | null;
}

export interface CallContext extends Checkpoint {
  /** The agent has had a turn since `playing` began, so the rest of that is never spoken. */
  isSuperseded: boolean;
  waiting: (Speech | LineAction)[];
  /** The last thing that was said, if the other party has not answered it. */
  unanswered: string;
  /** The other party has spoken, and has heard nothing since. */
  owesAnswer: boolean;
  /** The keys that the other party has pressed, until they pause. */
  keys: string;
  agent: AgentState;
}

/** Why the agent gets a turn. With `resume`, a line has opened or a reply has broken off. */
export type TurnCause = { type: "words" | "keys"; text: string } | { type: "silence" | "resume" };

export type CallEvent =
  | LineEvent
  | { type: "connected"; checkpoint: Checkpoint | undefined }
  // From the agent. A `reply` has all of its message's text so far.
  | { type: "reply"; id: string; text: string; complete: boolean }
  | { type: "reply.lost"; id: string }
  | { type: "action"; action: LineAction | Speech }
  | { type: "action.withdrawn"; id: string }
  | { type: "agent"; state: AgentState }
  | { type: "timeout" }
  | { type: "keys.timeout" }
  // Raised by the chart itself.
  | { type: "review" };

/** All that the chart asks of the world. It emits them, in order. */
export type CallEffect =
  /** Must be stored before any later `say` reaches the line. */
  | { type: "store"; checkpoint: Checkpoint }
  | { type: "say"; text: string; last: boolean }
  | { type: "press"; keys: string }
  /** Cuts the agent's messages to what was `said`, and then preempts it. That aborts no tool. */
  | { type: "turn"; cause: TurnCause; said: Said[] }
  /** Words that wake nobody: a filler, or the start of a sentence. */
  | { type: "record"; text: string }
  | { type: "partial"; text: string }
  | { type: "heard"; messageId: string; chars: number }
  /** An action is over: it has been carried out, or `dropped` because its tool withdrew it. */
  | { type: "done"; id: string; dropped?: boolean }
  /** The line has closed, or this action is to close it. */
  | { type: "close"; said: Said[]; action?: LineAction | undefined }
  /** Answers with that event, unless the same timer is set again first. */
  | { type: "timer"; event: "timeout" | "keys.timeout"; ms: number };

/** What a rule gets: the context to change, and ways to emit effects and to have the chart look at what waits. */
export interface CallStep {
  /** A shallow copy: assign to its fields, and never change what they hold. */
  readonly context: CallContext;
  do(effect: CallEffect): void;
  review(): void;
}

export type CallEventOf<Type extends CallEvent["type"]> = Extract<CallEvent, { type: Type }>;
