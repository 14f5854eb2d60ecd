import { z } from "zod";
import { noteSchema } from "./context.ts";
import { type Attachment, attachmentSchema, callStatusSchema, eventSchema, textOf } from "./event.ts";
import { isImage, PLACEHOLDERS, renderBatch, renderImages, renderStop, renderSummary } from "./markers.ts";
import { type Message, nativeSchema, toolCallSchema } from "./message.ts";
import { clipTokens, tokensInEvent, tokensOf } from "./size.ts";

const assistantSchema = z.object({
  type: z.literal("assistant"),
  id: z.string(),
  text: z.string(),
  reasoning: z.string().optional(),
  calls: z.array(toolCallSchema),
  truncated: z.boolean().optional(),
  native: nativeSchema.optional(),
});
export type AssistantEntry = z.infer<typeof assistantSchema>;

const tasksSchema = z.array(z.object({ id: z.string(), name: z.string() }));

export const entrySchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("events"),
    items: z.array(z.object({ event: eventSchema, note: noteSchema.optional() })),
  }),
  assistantSchema,
  z.object({
    type: z.literal("result"),
    callId: z.string(),
    status: callStatusSchema,
    text: z.string(),
    images: z.array(attachmentSchema).optional(),
  }),
  z.object({ type: z.literal("stop"), mode: z.enum(["halt", "cancel"]), tasks: tasksSchema }),
  z.object({ type: z.literal("failure"), code: z.string(), message: z.string() }),
  // The time at which the model first read the events before it.
  z.object({ type: z.literal("time"), text: z.string() }),
  // The model forgets all before it.
  z.object({ type: z.literal("reset") }),
  // It stands for the first `replaces` entries. `tasks` were running when it was written.
  z.object({ type: z.literal("summary"), text: z.string(), replaces: z.int(), tasks: tasksSchema }),
  // Each group so far is cut down to this size.
  z.object({ type: z.literal("clip"), tokens: z.int() }),
]);
/** One fact in an agent's life, in no provider's format and with none of our wording. */
export type Entry = z.infer<typeof entrySchema>;

/** A message whose images are still references. */
export type TrajectoryMessage = Message<Attachment>;

/** A user message, or an assistant message with its results: what stays or goes together. */
interface Group {
  /** Where it starts among the entries, and among the messages. */
  entry: number;
  message: number;
  tokens: number;
}

/** Projects entries to the transcript that a model sees. Adding one costs the same at any length. */
export class Trajectory {
  #entries: Entry[] = [];
  #messages: TrajectoryMessage[] = [];
  #groups: Group[] = [];
  #tokens = 0;
  /** Where the result of each unanswered call goes. Results arrive in any order, and render in call order. */
  readonly #slots = new Map<string, number>();

  /** Adding these to an empty trajectory gives this one. */
  get entries(): readonly Entry[] {
    return this.#entries;
  }

  /** An estimate. */
  get tokens(): number {
    return this.#tokens;
  }

  get largestGroup(): number {
    return this.#groups.reduce((largest, { tokens }) => Math.max(largest, tokens), 0);
  }

  add(entry: Entry): void {
    if (entry.type === "summary" && entry.replaces > 0) {
      this.reset([{ ...entry, replaces: 0 }, ...this.#entries.slice(entry.replaces)]);
      return;
    }
    if (entry.type === "reset") {
      this.reset();
      return;
    }
    this.#project(entry);
    this.#entries.push(entry);
  }

  reset(entries: readonly Entry[] = []): void {
    this.#entries = [];
    this.#messages = [];
    this.#groups = [];
    this.#tokens = 0;
    this.#slots.clear();
    for (const entry of entries) this.add(entry);
  }

  /** A copy of the transcript. It is legal at any moment: an open call has a temporary placeholder. */
  messages(): TrajectoryMessage[] {
    return this.#messages.slice();
  }

  /** All but the newest groups that fit in `tokens`. The last group is never part of it. */
  oldPart(tokens: number): { entries: number; messages: TrajectoryMessage[] } {
    let kept = 0;
    const firstOld = this.#groups.findLastIndex((group) => {
      kept += group.tokens;
      return kept > tokens;
    });
    const cut = this.#groups[firstOld + 1] ?? this.#groups.at(-1);
    return { entries: cut?.entry ?? 0, messages: this.#messages.slice(0, cut?.message ?? 0) };
  }

  #project(entry: Entry): void {
    switch (entry.type) {
      case "events":
        this.#addGroup(messageFor(entry.items));
        break;
      case "assistant":
        this.#addAssistant(entry);
        break;
      case "result":
        this.#addResult(entry);
        break;
      case "stop":
        this.#addGroup({ role: "user", text: renderStop(entry.mode, entry.tasks) });
        break;
      case "summary":
        this.#addGroup({ role: "user", text: renderSummary(entry.text, entry.tasks) });
        break;
      case "time":
        this.#addTime(entry.text);
        break;
      case "clip":
        this.#clip(entry.tokens);
        break;
      case "failure":
        this.#dropRefusedImages(entry);
    }
  }

  #addGroup(...messages: TrajectoryMessage[]): void {
    const tokens = tokensOf(messages);
    this.#groups.push({ entry: this.#entries.length, message: this.#messages.length, tokens });
    this.#messages.push(...messages);
    this.#tokens += tokens;
  }

  #replace(index: number, message: TrajectoryMessage): void {
    const change = tokensOf([message]) - tokensOf(this.#messages.slice(index, index + 1));
    const group = this.#groups.findLast((each) => each.message <= index);
    if (group) group.tokens += change;
    this.#tokens += change;
    this.#messages[index] = message;
  }

  #addAssistant({ text, calls, native }: AssistantEntry): void {
    if (!text.trim() && calls.length === 0) return;
    for (const [index, { id }] of calls.entries()) this.#slots.set(id, this.#messages.length + 1 + index);
    this.#addGroup(
      { role: "assistant", text, calls, ...(native && { native }) },
      ...calls.map(({ id }) => ({ role: "tool", callId: id, text: PLACEHOLDERS.pending }) as const),
    );
  }

  #addResult({ callId, text, images }: Extract<Entry, { type: "result" }>): void {
    const slot = this.#slots.get(callId);
    this.#slots.delete(callId);
    if (slot === undefined) return;
    this.#replace(slot, { role: "tool", callId, text });
    if (!images) return;
    // It joins the group of its call, which is the last while any of its results is awaited.
    this.#replace(this.#messages.length, imagesOf(callId, images));
  }

  #addTime(time: string): void {
    const last = this.#messages.at(-1);
    if (last?.role === "user")
      this.#replace(this.#messages.length - 1, { ...last, text: `${last.text}\n\n[Time] ${time}` });
  }

  #clip(limit: number): void {
    for (const [position, group] of this.#groups.entries()) {
      if (group.tokens <= limit) continue;
      const entry = this.#entries[group.entry];
      const messages = this.#messages.slice(group.message, this.#groups[position + 1]?.message);
      for (const [offset, message] of messages.entries()) {
        // A cut through a rendered batch would lose whole events, and join one sender's text to another's name.
        const text = entry?.type === "events" && messageFor(shortenEvents(entry.items, limit)).text;
        this.#replace(
          group.message + offset,
          text ? { ...message, text } : shorten(message, limit / messages.length),
        );
      }
    }
  }

  /** One image that the server cannot read (a bad file, a link that has lapsed) would fail every later call. */
  #dropRefusedImages(failure: { code: string; message: string }): void {
    const shown = this.#messages.flatMap((each, index) => (each.role === "user" && each.images ? index : []));
    const lastReply = this.#messages.findLastIndex(({ role }) => role === "assistant");
    const unread = shown.filter((index) => index > lastReply);
    const neverRead = unread.length > 0;
    const named = /image/i.test(failure.message);
    const suspect =
      failure.code === "model_rejected"
        ? neverRead || named
        : failure.code === "model_failed" && neverRead && named;
    if (!suspect) return;
    // The server does not say which one it refused.
    for (const index of neverRead ? unread : shown.slice(-1)) {
      const text = `${this.#messages[index]?.text}\n(Its images are not shown: the model's server refused a request with them.)`;
      this.#replace(index, { role: "user", text });
    }
  }
}

type Items = Extract<Entry, { type: "events" }>["items"];

/** Short events stay whole, and the long ones share what those leave. */
function shortenEvents(items: Items, tokens: number): Items {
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

function shorten(message: TrajectoryMessage, tokens: number): TrajectoryMessage {
  if (message.role !== "assistant") return { ...message, text: clipTokens(message.text, tokens) };
  const share = tokens / (1 + message.calls.length);
  const calls = message.calls.map((call) => {
    const clipped = clipTokens(call.arguments, share);
    // Arguments must stay JSON.
    return clipped === call.arguments ? call : { ...call, arguments: JSON.stringify({ clipped }) };
  });
  return { ...message, text: clipTokens(message.text, share), calls };
}

export function messageFor(items: Items): TrajectoryMessage {
  const images = items.flatMap(({ event }) => event.attachments?.filter(isImage) ?? []);
  return { role: "user", text: renderBatch(items).toWellFormed(), ...(images.length > 0 && { images }) };
}

/** Servers take images only from the user, so a tool's follow the results in a message of their own. */
export const imagesOf = (callId: string, images: readonly Attachment[]): TrajectoryMessage => ({
  role: "user",
  text: renderImages(callId),
  images,
});
