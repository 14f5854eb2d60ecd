// What a new agent starts from: a conversation that was held elsewhere, or a copy of another agent's.

import { z } from "zod";
import type { Attachment } from "../../base/attachment.ts";
import { clip, toText } from "../../base/text.ts";
import { hasWork, isForeground, isWanted, type StoredContext } from "../context.ts";
import { type Entry, entrySchema } from "../entry.ts";
import { type AgentEvent, metadataSchema } from "../event.ts";
import { type Output, type OutputBody, outputSchema } from "../output.ts";
import { isOfSideTurn } from "../turn-stamp.ts";
import { type Conversation, cutAt, withQueue } from "./cut.ts";
import { entryOf, forkNote, STAYS_WITH_SOURCE } from "./notes.ts";
import { rebuild } from "./rebuild.ts";

export const seedSchema = z.object({
  entries: z.array(entrySchema),
  outputs: z.array(outputSchema),
  metadata: metadataSchema,
});
export type Seed = z.infer<typeof seedSchema>;

/** A message that has been checked, with its time in ISO 8601. */
interface PastMessage {
  role: "user" | "assistant";
  id?: string | undefined;
  at: string;
  text: string;
  calls: readonly { name: string; input: object; result?: unknown }[];
}

export function seedFrom(
  messages: readonly PastMessage[],
  { resultChars, newId }: { resultChars: number; newId(): string },
): Omit<Seed, "metadata"> {
  const outputs: Output[] = [];
  let unanswered: string | undefined;
  for (const [index, message] of messages.entries()) {
    const { id = newId(), at, text } = message;
    const add = (body: OutputBody): unknown => outputs.push({ v: 1, seq: outputs.length + 1, at, ...body });
    if (message.role === "user") {
      const event: AgentEvent = { id, type: "user.input", source: { type: "user" }, content: text };
      add({ type: "input", id, event, strategy: "queue", rule: "default" });
      unanswered = id;
    } else if (message.calls.length === 0) add({ type: "reply", messageId: id, text, parallel: false });
    else {
      if (text) add({ type: "message", messageId: id, text });
      const calls = message.calls.map((call) => ({ ...call, callId: newId() }));
      for (const { callId, name, input } of calls)
        add({ type: "tool", callId, name, status: "started", text: JSON.stringify(input) });
      for (const { callId, name, result } of calls)
        add({ type: "tool", callId, name, status: "ok", text: clip(toText(result), resultChars) });
    }
    const isReply = message.role === "assistant" && message.calls.length === 0;
    if (unanswered === undefined || !(isReply || messages[index + 1]?.role !== "assistant")) continue;
    add({ type: "settled", id: unanswered, status: "answered", text: isReply ? text : "" });
    unanswered = undefined;
  }
  return { entries: rebuild(outputs), outputs };
}

/** A copy of a conversation: all of it, or what came before the `input` output with the `seq` in `from`. */
export function forkOf(source: Conversation & { context: StoredContext }, from?: number): Seed {
  const { context, outputs } = source;
  const waitedFor = context.calls.filter(isForeground);
  const closed = waitedFor.map(
    ({ id }): Entry => ({ type: "result", callId: id, status: "unknown", text: STAYS_WITH_SOURCE }),
  );
  const whole = { ...source, entries: [...source.entries, ...closed] };
  const cut = from === undefined ? undefined : cutAt(whole, from);
  const running = context.calls.filter(
    (call) => call.phase !== "over" && !call.dropped && !call.remote?.owner && !cut?.calls.has(call.id),
  );
  const kept = new Map(cut?.kept.map((output) => [output.seq, output]));
  const stands = (output: Output): boolean =>
    !output.dropped && (from === undefined || output.seq < from || kept.has(output.seq));
  const events = new Set(outputs.flatMap((each) => (each.type === "input" && stands(each) ? each.id : [])));
  const isUnderWay = cut
    ? running.some(isWanted) || [...context.open, ...context.queue].some(({ id }) => events.has(id))
    : hasWork(context);

  const unsettled = new Set<string>();
  const copies = outputs.flatMap((output): Output[] => {
    if (output.type === "input" && stands(output)) unsettled.add(output.id);
    if (output.type === "settled")
      return unsettled.delete(output.id) ? [{ ...output, dropped: undefined }] : [];
    if (stands(output)) return [kept.get(output.seq) ?? output];
    // A rewind of the copy must find the effects that still stand.
    return output.type === "tool" ? [{ ...output, dropped: true }] : [];
  });
  const stamp = { v: 1, seq: 1, at: outputs.at(-1)?.at ?? "" } as const;
  for (const { id: callId, name } of running.filter(({ startedAt }) => startedAt !== undefined))
    copies.push({ ...stamp, type: "tool", callId, name, status: "unknown", text: STAYS_WITH_SOURCE });
  for (const id of unsettled) copies.push({ ...stamp, type: "settled", id, status: "interrupted", text: "" });
  return {
    entries: [...(cut?.entries ?? withQueue(whole)), ...entryOf(isUnderWay ? [forkNote(running)] : [])],
    outputs: copies.map(relabelled),
    metadata: context.metadata,
  };
}

/** The copy has an inbox of its own, and counts its main turns from the start. */
function relabelled(output: Output): Output {
  if (output.type === "input") return { ...output, receipt: undefined };
  const isCounted = "turnId" in output && output.turnId && !isOfSideTurn(output);
  return isCounted ? { ...output, turnId: `copy:${output.turnId}` } : output;
}

function attachmentsIn(entry: Entry): Attachment[] {
  if (entry.type === "events") return entry.items.flatMap(({ event }) => event.attachments ?? []);
  if (entry.type === "thought") return entry.reads?.flatMap(({ images = [] }) => images) ?? [];
  return (entry.type === "result" && entry.images) || [];
}

/** The names of the stored files that it refers to. */
export function blobsIn({ entries, outputs }: Seed): Set<string> {
  const all = [
    ...entries.flatMap(attachmentsIn),
    ...outputs.flatMap((output) => (output.type === "input" && output.event.attachments) || []),
  ];
  return new Set(all.flatMap((attachment) => ("blob" in attachment ? attachment.blob : [])));
}
