// A conversation as AG-UI's messages and state.

import type { Attachment } from "../../actors/index.ts";
import { type Conversation, isUnsettled } from "../front-end/conversation.ts";
import { fileUrl } from "../front-end/files.ts";
import type { ChatMessage, Part, ToolPart, UserMessage } from "../front-end/messages.ts";
import { isOpen } from "../front-end/tool-card.ts";

type Common = { id: string; metadata?: { safepoint: object } | undefined };
type ToolCall = { id: string; type: "function"; function: { name: string; arguments: string } };

/** Text that `isStreaming` will grow. That key is not sent. */
export type TextMessage = Common & {
  role: "assistant" | "reasoning";
  content: string;
  isStreaming?: boolean;
};

export type Message =
  | TextMessage
  | (Common & { role: "user"; content: string | object[] })
  | (Common & { role: "assistant"; toolCalls: [ToolCall] })
  | (Common & { role: "tool"; toolCallId: string; content: string; error?: string | undefined })
  | (Common & { role: "activity"; activityType: string; content: object });

/** `threadPath` is where the thread's files are served. */
export function messagesOf(message: ChatMessage, threadPath: string): Message[] {
  if (message.role === "user") return [userMessage(message, threadPath)];
  const { id, parts, side, error } = message;
  const messages = parts.flatMap((part) => partMessages(part, { side, threadPath }));
  if (!error) return messages;
  const failure = { id: `error:${id}`, activityType: "safepoint.error", content: { message: error } };
  return [...messages, { role: "activity", ...failure }];
}

function userMessage(message: UserMessage, threadPath: string): Message {
  const { id, text, files, fate, seq } = message;
  const parts = [
    ...(text ? [{ type: "text", text }] : []),
    ...files.map((file) => filePart(file, threadPath)),
  ];
  const safepoint = isUnsettled(message) ? { fate } : { fate, seq };
  return { id, role: "user", content: files.length > 0 ? parts : text, metadata: { safepoint } };
}

const filePart = (file: Attachment, threadPath: string): object => ({
  type: /^(image|audio|video)\//.exec(file.mediaType)?.[1] ?? "document",
  source: { type: "url", value: fileUrl(file, threadPath), mimeType: file.mediaType },
  ...(file.name && { metadata: { filename: file.name } }),
});

function partMessages(part: Part, { side, threadPath }: { side: boolean; threadPath: string }): Message[] {
  const { id } = part;
  switch (part.type) {
    case "text":
    case "reasoning": {
      const role = part.type === "text" ? "assistant" : "reasoning";
      const metadata = notes({ side: side || undefined, cutOff: part.state === "cut-off" || undefined });
      return [{ id, role, content: part.text, metadata, isStreaming: part.state === "streaming" }];
    }
    case "tool":
      return callMessages(part);
    case "outgoing": {
      const { text, title, card, attachments } = part;
      const files = attachments?.map((file) => filePart(file, threadPath));
      return [{ id, role: "assistant", content: text, metadata: notes({ title, card, files }) }];
    }
    case "late-result":
      // The call's own result is replaced.
      return [];
  }
}

const notes = (safepoint: object): Common["metadata"] =>
  Object.values(safepoint).some((value) => value !== undefined) ? { safepoint } : undefined;

/** A client takes a call with no result for one that it must run itself, so a task has a result until its real one. */
const STAND_INS: Partial<Record<ToolPart["state"], string>> = {
  background: "Still running.",
  denied: "Not approved.",
  done: "Approved.",
};

function callMessages(card: ToolPart): Message[] {
  const { id, name, input, state, output, error } = card;
  const call: ToolCall = { id, type: "function", function: { name, arguments: textOf(input) } };
  const asked: Message = { id: `call:${id}`, role: "assistant", toolCalls: [call] };
  const content = output === undefined ? (error ?? STAND_INS[state]) : textOf(output);
  if (content === undefined) return [asked];
  const metadata = { safepoint: { state } };
  return [asked, { id: `result:${id}`, role: "tool", toolCallId: id, content, error, metadata }];
}

const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

export const cardsOf = (messages: readonly ChatMessage[]): ToolPart[] =>
  messages.flatMap((each) => (each.role === "user" ? [] : each.parts.filter((part) => part.type === "tool")));

/** The value of `state.safepoint`: the work that is under way, which may outlast a run. */
export const stateOf = ({ isBusy, messages, subAgents }: Conversation): object => ({
  busy: isBusy,
  calls: cardsOf(messages)
    .filter(isOpen)
    .map(({ id, name, state, progress }) => ({ id, name, state, progress })),
  subAgents,
});
