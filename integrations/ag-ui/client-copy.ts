import { byIdentity } from "../../models/shared/by-identity.ts";
import type { ChatMessage } from "../front-end/messages.ts";
import type { Input } from "./input.ts";
import { type Message, messagesOf, type TextMessage } from "./messages.ts";

export type AgUiEvent = { type: string } & Record<string, unknown>;

const isText = (message: Message): message is TextMessage =>
  message.role === "reasoning" || (message.role === "assistant" && "content" in message);

/** What one client holds of a thread, and the events that bring it up to date. */
export class ClientCopy {
  readonly #input: Input;
  readonly #convert: (message: ChatMessage) => Message[];
  #held = new Map<string, Message>();
  /** The texts that have started and not ended. */
  readonly #open = new Map<string, TextMessage>();
  /** Something has changed that only a snapshot can tell. */
  #isStale = false;
  #state: string | undefined;

  constructor(input: Input, threadPath: string) {
    this.#input = input;
    this.#convert = byIdentity((message: ChatMessage) => messagesOf(message, threadPath));
  }

  /** Replaces the client's messages. Text that still streams is left to `update`, which sends it from its start. */
  *start(chat: readonly ChatMessage[]): Generator<AgUiEvent> {
    const messages = chat.flatMap(this.#convert).filter((each) => !isText(each) || !each.isStreaming);
    this.#held = new Map(messages.filter(isStored).map((each) => [each.id, each]));
    // A client puts the messages that it lacks at the end. So those that should follow them must leave first.
    const ids = new Set(this.#input.messages?.map(({ id }) => id));
    const gap = messages.findIndex(
      ({ id, role }) => !ids.has(id) && role !== "activity" && role !== "reasoning",
    );
    if (gap >= 0 && messages.slice(gap).some(({ id }) => ids.has(id)))
      yield this.#snapshot(messages.slice(0, gap));
    yield this.#snapshot(messages);
  }

  *update(chat: readonly ChatMessage[]): Generator<AgUiEvent> {
    const messages = chat.flatMap(this.#convert);
    const before = this.#held;
    this.#held = new Map(messages.map((each) => [each.id, each]));
    const gone = [...before.values()].filter(({ id }) => !this.#held.has(id));
    for (const { id } of gone) yield* this.#end(id);
    let needsSnapshot = gone.some(isStored);
    for (const message of messages) {
      const held = before.get(message.id);
      if (held === message) continue;
      if (isText(message)) yield* this.#text(message, held as TextMessage | undefined);
      else if (JSON.stringify(held) !== JSON.stringify(message)) {
        yield* eventsOf(message);
        needsSnapshot ||= message.role === "user" && !held;
        this.#isStale ||= message.role === "user" || (message.role === "tool" && message.error !== undefined);
      }
    }
    if (needsSnapshot) yield this.#snapshot(messages);
  }

  /** The client's other state stays as it is. */
  *state(safepoint: object): Generator<AgUiEvent> {
    const [before, now] = [this.#state, JSON.stringify(safepoint)];
    this.#state = now;
    if (before === undefined)
      yield { type: "STATE_SNAPSHOT", snapshot: { ...Object(this.#input.state), safepoint } };
    else if (before !== now)
      yield { type: "STATE_DELTA", delta: [{ op: "add", path: "/safepoint", value: safepoint }] };
  }

  /** A run cannot end while a text is open. */
  *finish(): Generator<AgUiEvent> {
    for (const id of this.#open.keys()) yield* this.#end(id);
    if (this.#isStale) yield this.#snapshot([...this.#held.values()]);
  }

  *#text(message: TextMessage, held: TextMessage | undefined): Generator<AgUiEvent> {
    const { id: messageId, role, content, metadata, isStreaming } = message;
    const kind = role === "reasoning" ? "REASONING" : "TEXT";
    if (!held) {
      if (role === "reasoning") yield { type: "REASONING_START", messageId };
      yield { type: `${kind}_MESSAGE_START`, messageId, role, metadata };
      this.#open.set(messageId, message);
    }
    const sent = held?.content ?? (role === "reasoning" ? this.#ownReasoning(message) : "");
    const grows = this.#open.has(messageId) && content.startsWith(sent);
    if (grows && content.length > sent.length)
      yield { type: `${kind}_MESSAGE_CONTENT`, messageId, delta: content.slice(sent.length) };
    if (role === "assistant" && held)
      this.#isStale ||=
        (!grows && content !== sent) || JSON.stringify(held.metadata) !== JSON.stringify(metadata);
    if (!isStreaming) yield* this.#end(messageId);
  }

  /** A snapshot leaves reasoning as it is, so a client that reconnects still has the start of it. */
  #ownReasoning({ id }: TextMessage): string {
    return String(this.#input.messages?.findLast((each) => each.id === id)?.content ?? "");
  }

  *#end(messageId: string): Generator<AgUiEvent> {
    const role = this.#open.get(messageId)?.role;
    this.#open.delete(messageId);
    if (role === "assistant") yield { type: "TEXT_MESSAGE_END", messageId };
    if (role !== "reasoning") return;
    yield { type: "REASONING_MESSAGE_END", messageId };
    yield { type: "REASONING_END", messageId };
  }

  #snapshot(messages: readonly Message[]): AgUiEvent {
    this.#isStale = false;
    return {
      type: "MESSAGES_SNAPSHOT",
      messages: messages.filter(isStored).map((each) => ({ ...each, isStreaming: undefined })),
      metadata: { "@ag-ui/client": { authoritativeActivityTypes: ["safepoint.error"] } },
    };
  }
}

/** The server keeps no reasoning. A client keeps its own for as long as snapshots have none. */
const isStored = ({ role }: Message): boolean => role !== "reasoning";

/** No event but a snapshot tells of a user's message. */
function eventsOf(message: Exclude<Message, TextMessage>): AgUiEvent[] {
  const { id: messageId, metadata } = message;
  switch (message.role) {
    case "user":
      return [];
    case "assistant": {
      const [{ id: toolCallId, function: call }] = message.toolCalls;
      return [
        { type: "TOOL_CALL_START", toolCallId, toolCallName: call.name, parentMessageId: messageId },
        { type: "TOOL_CALL_ARGS", toolCallId, delta: call.arguments },
        { type: "TOOL_CALL_END", toolCallId },
      ];
    }
    case "tool": {
      const { toolCallId, content } = message;
      return [{ type: "TOOL_CALL_RESULT", messageId, toolCallId, content, role: "tool", metadata }];
    }
    case "activity":
      return [
        {
          type: "ACTIVITY_SNAPSHOT",
          messageId,
          activityType: message.activityType,
          content: message.content,
        },
      ];
  }
}
