// What the handler sends and the browser reads. These types fit the AI SDK's `UIMessage` and `UIMessageChunk`, in
// versions 6 and 7, so neither side needs that package.

/**
 * What has become of a message. It is `waiting` until the model reads it, and `noted` if there was nothing to answer.
 * Only the transport gives `sending`, and `unsent` if that has failed.
 */
export type MessageFate =
  "sending" | "unsent" | "waiting" | "working" | "answered" | "noted" | "stopped" | "failed" | "expired";

/** The `metadata` of a message in `useChat`. */
export interface ChatMetadata {
  /** ISO 8601. */
  at: string;
  /** The `seq` of a user's stored message. An edit gives it a new one. */
  seq?: number;
  /** Of a user's message. */
  fate?: MessageFate;
  /** Of an assistant's message, as is all below. */
  status?: "running" | "done" | "interrupted" | "failed";
  error?: string | undefined;
  /** The id of the user's message that it answers. A reply that nobody asked for has none. */
  replyTo?: string | undefined;
  /** It answers beside the work that goes on. */
  side?: boolean;
  /** For each open call, by its `toolCallId`: its progress, or why it needs approval. */
  notes?: { callId: string; text: string }[];
}

/** The `data-*` parts of a message in `useChat`. */
export type ChatData = {
  /** A call of an earlier message has ended, with an `output` or an `error`. */
  "late-result": { callId: string; name: string; output?: unknown; error?: string | undefined };
  /** What the agent sent by `messaging`. A typed reply answers a question. */
  outgoing: {
    text: string;
    title?: string | undefined;
    card?: object | undefined;
    question?: { secret: boolean; options?: string[] | undefined } | undefined;
    files: UiFile[];
  };
};

/** What `follow` tells of a chat, besides its messages. */
export interface ChatState {
  /** While it is `offline` the transport keeps trying. `refused` is the server's answer, and final. */
  connection: "connecting" | "live" | "offline" | "refused";
  /** There is work for a Stop to end. The `status` of `useChat` tells only of this tab's last request. */
  busy: boolean;
  /** The sub-agents of the work under way. `state` is that of a task. */
  subAgents: readonly {
    id: string;
    kind: string;
    task: string;
    state: string;
    progress?: string | undefined;
  }[];
  /** `showEarlier` would add messages. */
  hasEarlier: boolean;
  /** The chat was deleted while it was followed, and has had no message since. */
  deleted: boolean;
}

export type UiFile = { type: "file"; mediaType: string; filename?: string; url: string };

export type UiTool = {
  type: `tool-${string}`;
  toolCallId: string;
  input: unknown;
  providerExecuted: true;
} & (
  | { state: "input-available" }
  | { state: "approval-requested"; approval: { id: string } }
  | { state: "output-available"; output: unknown }
  | { state: "output-error"; errorText: string }
  | { state: "output-denied"; approval: { id: string; approved: false } }
);

export type UiText = { type: "text" | "reasoning"; id: string; text: string; state: "streaming" | "done" };

type UiData = {
  [Name in keyof ChatData]: { type: `data-${Name}`; id: string; data: ChatData[Name] };
}[keyof ChatData];

export type UiPart = UiText | UiTool | UiData | UiFile | { type: "step-start" };

export interface UiMessage {
  id: string;
  role: "user" | "assistant";
  metadata: ChatMetadata;
  parts: UiPart[];
}

export type UiChunk =
  | { type: "start"; messageId?: string }
  | { type: "start-step" | "abort" }
  | { type: "text-start" | "text-end" | "reasoning-start" | "reasoning-end"; id: string }
  | { type: "text-delta" | "reasoning-delta"; id: string; delta: string }
  | {
      type: "tool-input-available";
      toolCallId: string;
      toolName: string;
      input: unknown;
      providerExecuted: true;
    }
  | { type: "tool-approval-request"; toolCallId: string; approvalId: string }
  | { type: "tool-output-available"; toolCallId: string; output: unknown }
  | { type: "tool-output-error"; toolCallId: string; errorText: string }
  | { type: "tool-output-denied"; toolCallId: string }
  | UiData
  | { type: "message-metadata"; messageMetadata: ChatMetadata }
  | { type: "error"; errorText: string }
  | { type: "finish"; finishReason: "stop" | "tool-calls" };

/** What the server knows of `ChatState`, and the ids of the messages that the agent has rejected. */
export type ServerState = Omit<ChatState, "connection"> & { rejected: string[] };

/** A new or changed message. A part is `null` if it is as it was, and a string if its text has grown by that. */
export type MessagePatch = Omit<UiMessage, "parts"> & { parts: (UiPart | string | null)[] };

/** An event of `GET {api}/{chatId}/events`. The first has all, and each later one only what has changed. */
export interface LiveEvent {
  /** The ids of all the messages. */
  order?: string[];
  patches?: MessagePatch[];
  state?: ServerState;
}
