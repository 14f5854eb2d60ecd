import { clip } from "../base/text.ts";
import { type AgentEvent, textOf } from "./event.ts";
import type { Message } from "./message.ts";

/** A little under what English takes, and a little over what Chinese does, with common tokenisers. */
const BYTES_PER_TOKEN = 3.5;
const TOKENS_PER_MESSAGE = 4;
const TOKENS_PER_EVENT = 25;
const TOKENS_PER_IMAGE = 1000;

const ASCII = /^\p{ASCII}*$/u;
const utf8 = new TextEncoder();

/** Our own estimate. A server's count comes too late, and some drop old messages silently to fit. */
export const tokensIn = (text: string): number =>
  Math.ceil((ASCII.test(text) ? text.length : utf8.encode(text).length) / BYTES_PER_TOKEN);

export const tokensInEvent = ({ content, source, context }: AgentEvent): number =>
  TOKENS_PER_EVENT + tokensIn(textOf(content)) + tokensIn(JSON.stringify([source, context]));

const sizes = new WeakMap<AgentEvent, number>();

/** About how many bytes an event takes, in memory or stored. Events never change, so each is measured once. */
export function bytesIn(event: AgentEvent): number {
  const known = sizes.get(event);
  if (known !== undefined) return known;
  const size = textOf(event.content).length + JSON.stringify({ ...event, content: 0 }).length;
  sizes.set(event, size);
  return size;
}

export function tokensOf(messages: readonly Message<unknown>[]): number {
  let tokens = 0;
  for (const message of messages) {
    tokens += TOKENS_PER_MESSAGE + tokensIn(message.text);
    if (message.role === "user") tokens += TOKENS_PER_IMAGE * (message.images?.length ?? 0);
    if (message.role !== "assistant") continue;
    for (const call of message.calls) tokens += TOKENS_PER_MESSAGE + tokensIn(call.name + call.arguments);
    if (message.native) tokens += tokensIn(JSON.stringify(message.native.fields));
  }
  return tokens;
}

/** However tight the limit, a text keeps enough to say what it was. */
const FEWEST_CHARS = 200;

export function clipTokens(text: string, limit: number): string {
  const tokens = tokensIn(text);
  return tokens <= limit
    ? text
    : clip(text, Math.max(FEWEST_CHARS, Math.floor((text.length * limit) / tokens)));
}
