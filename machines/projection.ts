// The messages that entries become.

import type { Attachment } from "../base/attachment.ts";
import { isImage } from "../base/attachment.ts";
import type { ThoughtEntry } from "./entry.ts";
import { type AgentEvent, type CallStatus, textOf } from "./event.ts";
import { type BatchItem, renderBatch, renderImages, renderReads, renderThought } from "./markers.ts";
import type { LateResults, Message } from "./message.ts";

/** A message whose images are still references. */
export type TrajectoryMessage = Message<Attachment>;

export type UserMessage = Extract<TrajectoryMessage, { role: "user" }>;

const render = (items: readonly BatchItem[]): string => renderBatch(items).toWellFormed();

/** A call that was stopped, or whose outcome is unknown, has not failed: a model must not take it for undone. */
const flagFor = (status: string | undefined): { isError?: true } =>
  status === "error" || status === "timeout" || status === "failed" ? { isError: true } : {};

export const resultOf = (result: {
  callId: string;
  status: CallStatus;
  text: string;
}): TrajectoryMessage => ({
  role: "tool",
  callId: result.callId,
  text: result.text,
  ...(result.status === "background" && { open: true }),
  ...flagFor(result.status),
});

/** The call that an event gives the outcome of. */
function callEndedBy({ call, task }: AgentEvent): string | undefined {
  if (call) return call.status === "notice" ? undefined : call.id;
  return task?.status === "running" ? undefined : task?.id;
}

/** `isOpen` is asked once about each call whose outcome is here, and says whether that has a placeholder. */
export function messageFor(
  items: readonly BatchItem[],
  isOpen = (_callId: string): boolean => false,
): UserMessage {
  const images = items.flatMap(({ event }) => event.attachments?.filter(isImage) ?? []);
  const message: UserMessage = { role: "user", text: render(items), ...(images.length > 0 && { images }) };
  const results: LateResults["results"][number][] = [];
  const rest = items.filter((item) => {
    const { event, note } = item;
    const callId = callEndedBy(event);
    if (callId === undefined || !isOpen(callId)) return true;
    // Only a tool's own, awaited result needs no word on where it comes from.
    const isPlain = event.call && !event.call.afterAbort && !note;
    const text = isPlain ? textOf(event.content) : render([item]);
    results.push({ callId, text, ...flagFor((event.call ?? event.task)?.status) });
    return false;
  });
  return results.length > 0 ? { ...message, late: { results, rest: render(rest) } } : message;
}

export const withLine = (message: UserMessage, line: string): UserMessage => ({
  ...message,
  text: message.text + line,
  ...(message.late && { late: { ...message.late, rest: (message.late.rest + line).trimStart() } }),
});

/** Servers take images only from the user, so a tool's follow the results in a message of their own. */
export const imagesOf = (callId: string, images: readonly Attachment[]): UserMessage => ({
  role: "user",
  text: renderImages(callId),
  images,
});

export function messagesOfThought({ when, text, reads = [] }: ThoughtEntry): UserMessage[] {
  const images = reads.flatMap((read) => read.images ?? []);
  const messages: UserMessage[] = text ? [{ role: "user", text: renderThought(when, text) }] : [];
  if (reads.length > 0)
    messages.push({ role: "user", text: renderReads(reads), ...(images.length > 0 && { images }) });
  return messages;
}
