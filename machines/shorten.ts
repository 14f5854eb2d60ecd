import { textOf } from "./event.ts";
import type { BatchItem } from "./markers.ts";
import type { TrajectoryMessage } from "./projection.ts";
import { clipTokens, tokensInEvent } from "./size.ts";

/** Short events stay whole, and the long ones share what those leave. */
export function shortenEvents(items: readonly BatchItem[], tokens: number): BatchItem[] {
  const fair = tokens / items.length;
  const sizes = items.map(({ event }) => tokensInEvent(event));
  const short = sizes.filter((size) => size <= fair);
  const share = (tokens - short.reduce((sum, size) => sum + size, 0)) / (items.length - short.length);
  return items.map(({ event, note }, index) => {
    if ((sizes[index] ?? 0) <= fair) return { event, note };
    const bare = { ...event, content: "" };
    const frame =
      tokensInEvent(bare) > share / 2 ? { ...bare, source: { type: event.source.type }, context: {} } : bare;
    return {
      event: { ...frame, content: clipTokens(textOf(event.content), share - tokensInEvent(frame)) },
      note,
    };
  });
}

export function shorten(message: TrajectoryMessage, tokens: number): TrajectoryMessage {
  if (message.role !== "assistant") return { ...message, text: clipTokens(message.text, tokens) };
  const share = tokens / (1 + message.calls.length);
  const calls = message.calls.map((call) => {
    const clipped = clipTokens(call.arguments, share);
    // Arguments must stay JSON.
    return clipped === call.arguments ? call : { ...call, arguments: JSON.stringify({ clipped }) };
  });
  return { ...message, text: clipTokens(message.text, share), calls };
}
