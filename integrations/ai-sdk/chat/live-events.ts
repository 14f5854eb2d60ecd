import type { Conversation } from "../../front-end/conversation.ts";
import type { ChatMessage } from "../../front-end/messages.ts";
import type { LiveEvent, MessagePatch, ServerState, UiMessage, UiPart } from "../browser/protocol.ts";

type Convert = (message: ChatMessage) => UiMessage;

export const stateOf = (conversation: Conversation): ServerState => ({
  busy: conversation.isBusy,
  subAgents: conversation.subAgents,
  hasEarlier: conversation.hasEarlier,
  deleted: conversation.isDeleted,
  rejected: [...conversation.rejected],
});

/** A message that has ended with nothing to show, such as a side session that handed its question back, is left out. */
export const messagesOf = ({ messages }: Conversation, convert: Convert): UiMessage[] =>
  messages.filter((each) => each.role === "user" || each.parts.length > 0 || each.error).map(convert);

export async function* liveEvents(
  views: AsyncIterable<Conversation>,
  convert: Convert,
): AsyncGenerator<LiveEvent> {
  let sent: { messages: UiMessage[]; state: string } | undefined;
  for await (const conversation of views) {
    const messages = messagesOf(conversation, convert);
    const state = stateOf(conversation);
    const before = sent?.messages ?? [];
    const isSameOrder =
      sent && before.length === messages.length && before.every(({ id }, at) => id === messages[at]?.id);
    const byId = isSameOrder ? undefined : new Map(before.map((message) => [message.id, message]));
    const patches = messages.flatMap((message, index) => {
      const old = byId ? byId.get(message.id) : before[index];
      return old === message ? [] : patchOf(message, old);
    });
    const event: LiveEvent = {
      ...(!isSameOrder && { order: messages.map(({ id }) => id) }),
      ...(patches.length > 0 && { patches }),
      ...(JSON.stringify(state) !== sent?.state && { state }),
    };
    sent = { messages, state: JSON.stringify(state) };
    if (Object.keys(event).length > 0) yield event;
  }
}

const patchOf = (message: UiMessage, old: UiMessage | undefined): MessagePatch => ({
  ...message,
  parts: message.parts.map((part, index) => changeOf(part, old?.parts[index])),
});

function changeOf(part: UiPart, old: UiPart | undefined): UiPart | string | null {
  if (part === old) return null;
  const hasGrown = old && "text" in old && "text" in part && part.id === old.id && part.state === "streaming";
  return hasGrown ? part.text.slice(old.text.length) : part;
}
