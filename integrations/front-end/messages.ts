// What a person may see of a conversation. It has no third party's event, no metadata and no error's own message.

import type { Address, Attachment, InboxItem, Json, Task } from "../../actors/index.ts";

/**
 * What has become of a message that the user sent. It is `waiting` until the model reads it, and `noted` if the
 * router saw nothing to answer.
 */
export type Fate = "waiting" | "working" | "answered" | "noted" | "stopped" | "failed" | "expired";

export interface UserMessage {
  readonly role: "user";
  /** The id of its event. */
  readonly id: string;
  readonly seq: number;
  readonly at: string;
  readonly text: string;
  readonly files: readonly Attachment[];
  /** Present if it came by a channel, and so not from a page. */
  readonly channel?: string | undefined;
  readonly fate: Fate;
}

/** Text only grows. Text that the model has taken back, as after a retry, leaves its message. */
export interface TextPart {
  readonly type: "text" | "reasoning";
  readonly id: string;
  readonly text: string;
  readonly state: "streaming" | "done" | "cut-off";
}

/** A tool card. Its `id` is the call's. A `background` call goes on after its message has ended. */
export interface ToolPart {
  readonly type: "tool";
  readonly id: string;
  readonly name: string;
  readonly input: Json;
  readonly state: "approval" | "running" | "background" | "done" | "failed" | "denied" | "stopped";
  /** The result of a call that is `done`: JSON if it is an object or an array, or else text. */
  readonly output?: Json | undefined;
  /** Why it has `failed` or `stopped`, in words for the user. */
  readonly error?: string | undefined;
  readonly progress?: string | undefined;
  /** It has needed approval. `approved` is absent until that is decided. */
  readonly approval?: { readonly reason: string; readonly approved?: boolean } | undefined;
  /** It is this sub-agent's call, which shows only for its approval, and so gets no output. */
  readonly agent?: Address | undefined;
}

/** The end of a call whose card is in an earlier message. That card is brought up to date too. */
export interface LateResultPart extends Pick<ToolPart, "id" | "name" | "state" | "output" | "error"> {
  readonly type: "late-result";
  readonly callId: string;
}

/** A message, a card or a question that the agent sent by `messaging`. */
interface OutgoingPart
  extends Pick<InboxItem, "id" | "text" | "title" | "card" | "question" | "attachments"> {
  readonly type: "outgoing";
}

export type Part = TextPart | ToolPart | LateResultPart | OutgoingPart;

/** A turn, or a side session. A turn that reads a further message from the user goes on in a new one of these. */
export interface AssistantMessage {
  readonly role: "assistant";
  /** The same when it streams and when it is read from the store. */
  readonly id: string;
  readonly seq: number;
  readonly at: string;
  /** The newest of the user's messages that it answers. A reply that nobody asked for has none. */
  readonly replyTo?: string | undefined;
  /** It is a side session's answer. */
  readonly side: boolean;
  readonly status: "running" | "done" | "interrupted" | "failed";
  /** Why it has `failed`, in words for the user. */
  readonly error?: string | undefined;
  readonly parts: readonly Part[];
}

/** Messages and parts never change: each is replaced. So `===` tells whether one is as it was. */
export type ChatMessage = UserMessage | AssistantMessage;

/** A sub-agent that is at work, or that has ended while the chat is still busy. */
export interface SubAgent {
  readonly id: string;
  readonly kind: string;
  readonly task: string;
  readonly state: Task["state"];
  readonly progress?: string | undefined;
}
