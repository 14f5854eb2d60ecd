import type { Message } from "../../actors/index.ts";
import type { JsonObject } from "../shared/json.ts";
import { type LateResult, splitLate } from "../shared/late-results.ts";
import { isAsync, layoutOf, replay } from "./layout.ts";
import type { Settings } from "./options.ts";

type UserMessage = Extract<Message, { role: "user" }>;

/** A transcript as input items. */
export function inputOf(messages: readonly Message[], settings: Settings): JsonObject[] {
  const input: JsonObject[] = [];
  /** The async calls that have no output yet. */
  const unanswered = new Set<string>();
  /** Where each user message since the last other one starts. */
  let userStarts: number[] = [];

  const repeated = cutOffsOfSteeredReplies(messages, settings);

  for (const [index, message] of messages.entries()) {
    if (repeated.has(index)) {
      userStarts.push(input.length);
      continue;
    }
    if (message.role === "user") {
      // Skip the first user message: it may be a summary that replaced the steered one, so nothing may go ahead of
      // it.
      if (index > 0) userStarts.push(input.length);
      input.push(...userItems(message, unanswered));
      continue;
    }
    if (message.role === "assistant") {
      const { items, steered } = replay(message, settings);
      const start = steered && userStarts.at(-steered.messages);
      if (steered && start !== undefined) input.splice(start, 0, ...items.splice(0, steered.parts));
      input.push(...items);
      for (const call of message.calls) if (isAsync(call, settings)) unanswered.add(call.id);
    } else if (!(message.open && unanswered.has(message.callId))) {
      unanswered.delete(message.callId);
      input.push(outputItem(message));
    }
    userStarts = [];
  }
  return input;
}

/** A steered reply holds the text that was cut off before it, so that text must not be sent twice. */
function cutOffsOfSteeredReplies(messages: readonly Message[], settings: Settings): Set<number> {
  const places = new Set<number>();
  for (const [index, reply] of messages.entries()) {
    const count = reply.role === "assistant" ? (layoutOf(reply, settings.origin).steered?.messages ?? 0) : 0;
    for (let place = Math.max(index - count, 1); place < index; place++) {
      const earlier = messages[place];
      if (earlier?.role === "assistant" && earlier.calls.length === 0 && reply.text.startsWith(earlier.text))
        places.add(place);
    }
  }
  return places;
}

function userItems(message: UserMessage, unanswered: Set<string>): JsonObject[] {
  const { results, text } = splitLate(message, unanswered);
  const saysMore = results.length === 0 || text || message.images?.length;
  return [...results.map(outputItem), ...(saysMore ? [userItem({ ...message, text })] : [])];
}

function userItem({ text: raw, images = [] }: UserMessage): JsonObject {
  // Clipping can leave half of a surrogate pair, which strict JSON parsers refuse.
  const text = raw.toWellFormed();
  const parts = images.map(({ url }) => ({ type: "input_image", image_url: url, detail: "auto" }));
  const content = parts.length === 0 ? text : [...(text ? [{ type: "input_text", text }] : []), ...parts];
  return { type: "message", role: "user", content };
}

function outputItem({ callId, text }: LateResult): JsonObject {
  return { type: "function_call_output", call_id: callId, output: text.toWellFormed() || "(no output)" };
}
