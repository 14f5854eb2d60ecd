import { startOf } from "../base/text.ts";
import type { AssistantEntry, Entry } from "./entry.ts";
import { isFromUser } from "./event.ts";
import { withHeard } from "./heard.ts";
import {
  type BatchItem,
  closeThought,
  renderCutOff,
  renderFailure,
  renderSideCutOff,
  renderStop,
  renderSummary,
} from "./markers.ts";
import { withOmissions } from "./omission.ts";
import { PLACEHOLDERS } from "./placeholders.ts";
import {
  imagesOf,
  messageFor,
  messagesOfThought,
  resultOf,
  type TrajectoryMessage,
  withLine,
} from "./projection.ts";
import { Repeats } from "./repeats.ts";
import { shorten, shortenEvents } from "./shorten.ts";
import { tokensOf } from "./size.ts";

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

  /** The calls that have a placeholder, and have had no late result. */
  readonly #open = new Set<string>();
  /** The thoughts that no message or halt has followed, each with its place among the messages. */
  #unfinished: { text: string; message: number }[] = [];

  #repeats = new Repeats();

  /** Adding these to an empty trajectory gives this one. */
  get entries(): readonly Entry[] {
    return this.#entries;
  }

  /** An estimate. */
  get tokens(): number {
    return this.#tokens;
  }

  /** The reasoning that the next message goes on from, and the places of the notes that quote it. */
  get unfinished(): { reasoning: string; notes: number[] } | undefined {
    if (this.#unfinished.length === 0) return undefined;
    const reasoning = this.#unfinished.map(({ text }) => text).join("\n\n");
    return { reasoning, notes: this.#unfinished.map(({ message }) => message) };
  }

  get lastReply(): AssistantEntry | undefined {
    return this.#entries.findLast((entry) => entry.type === "assistant");
  }

  get largestGroup(): number {
    return this.#groups.reduce((largest, { tokens }) => Math.max(largest, tokens), 0);
  }

  add(entry: Entry): void {
    if (entry.type === "summary" && entry.replaces > 0) {
      this.reset([{ ...entry, replaces: 0 }, ...this.#entries.slice(entry.replaces)]);
      return;
    }
    if (entry.type === "failure" && entry.omitted?.length) {
      this.reset([...withOmissions(this.#entries, entry.omitted), { ...entry, omitted: [] }]);
      return;
    }
    if (entry.type === "heard") {
      this.reset(this.#entries.map((each) => withHeard(each, entry) ?? each));
      return;
    }
    if (entry.type === "reset" || entry.type === "rewind") {
      this.reset(entry.type === "rewind" ? this.#entries.slice(0, entry.keep) : []);
      return;
    }
    this.#project(entry);
    this.#entries.push(entry);
  }

  /** A copy with these entries added, or this very one if there are none. */
  with(entries: readonly Entry[]): Trajectory {
    if (entries.length === 0) return this;
    const copy = new Trajectory();
    copy.reset([...this.#entries, ...entries]);
    return copy;
  }

  reset(entries: readonly Entry[] = []): void {
    this.#entries = [];
    this.#messages = [];
    this.#groups = [];
    this.#tokens = 0;
    this.#slots.clear();
    this.#open.clear();
    this.#unfinished = [];
    this.#repeats = new Repeats();
    for (const entry of entries) this.add(entry);
  }

  /** A copy of the transcript. It is legal at any moment: an open call has a temporary placeholder. */
  messages(): TrajectoryMessage[] {
    return this.#messages.slice();
  }

  /** All but the newest groups that fit in `tokens`. The last group that is no thought always stays. */
  oldPart(tokens: number): { entries: number; messages: TrajectoryMessage[] } {
    let kept = 0;
    const firstOld = this.#groups.findLastIndex((group) => {
      kept += group.tokens;
      return kept > tokens;
    });
    const newest = this.#groups.findLastIndex(({ entry }) => this.#entries[entry]?.type !== "thought");
    const cut = this.#groups[Math.min(firstOld + 1, newest)];
    return { entries: cut?.entry ?? 0, messages: this.#messages.slice(0, cut?.message ?? 0) };
  }

  #project(entry: Entry): void {
    const ends = entry.type === "assistant" || entry.type === "failure" || entry.type === "clip";
    if (ends || (entry.type === "stop" && entry.mode === "halt")) this.#unfinished.length = 0;
    switch (entry.type) {
      case "events":
        this.#addEvents(entry.items);
        break;
      case "thought":
        if (entry.text)
          this.#unfinished.push({
            text: closeThought(entry.when, entry.text),
            message: this.#messages.length,
          });
        this.#addGroup(...messagesOfThought(entry));
        break;
      case "assistant":
        this.#addAssistant(entry, { isCutOff: entry.heard !== undefined });
        break;
      case "cutoff":
        if (entry.parallel)
          this.#addGroup({ role: "user", text: renderSideCutOff(startOf(entry.text, entry.heard)) });
        else this.#addAssistant({ ...entry, calls: [] }, { isCutOff: true });
        break;
      case "failure":
        // With `omitted`, the turn went on.
        if (!entry.omitted) this.#addGroup({ role: "user", text: renderFailure(entry.code) });
        break;
      case "result":
        this.#addResult(entry);
        break;
      case "stop":
        this.#addGroup({ role: "user", text: renderStop(entry) });
        break;
      case "summary":
        this.#addGroup({ role: "user", text: renderSummary(entry.text, entry.tasks) });
        break;
      case "time":
        this.#addToEvents(entry.verbatim ? entry.text : `[Time] ${entry.text}`);
        break;
      case "clip":
        this.#clip(entry.tokens);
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

  #addEvents(items: readonly BatchItem[]): void {
    const message = messageFor(items, (id) => this.#open.delete(id));
    let lines = "";
    for (const { event } of items) {
      const news = event.call ?? event.task;
      if (news) lines += this.#repeats.noteStatus(news.id, news.status);
      else if (isFromUser(event)) this.#repeats.reset();
    }
    this.#addGroup(lines ? withLine(message, lines) : message);
  }

  #addAssistant(
    entry: Pick<AssistantEntry, "text" | "calls" | "native" | "heard">,
    { isCutOff }: { isCutOff: boolean },
  ): void {
    const { calls, native } = entry;
    const text = startOf(entry.text, entry.heard);
    const note = isCutOff ? [{ role: "user", text: renderCutOff(!text.trim()) } as const] : [];
    if (!text.trim() && calls.length === 0) {
      if (isCutOff) this.#addGroup(...note);
      return;
    }
    for (const call of calls) this.#repeats.noteCall(call);
    for (const [index, { id }] of calls.entries()) this.#slots.set(id, this.#messages.length + 1 + index);
    this.#addGroup(
      { role: "assistant", text, calls, ...(native && { native }) },
      ...calls.map(({ id }) => ({ role: "tool", callId: id, text: PLACEHOLDERS.pending }) as const),
      ...note,
    );
  }

  #addResult({ callId, status, text, images }: Extract<Entry, { type: "result" }>): void {
    const slot = this.#slots.get(callId);
    this.#slots.delete(callId);
    if (slot === undefined) return;
    if (status === "background") this.#open.add(callId);
    this.#replace(slot, resultOf({ callId, status, text: text + this.#repeats.noteStatus(callId, status) }));
    if (!images) return;
    // It joins the group of its call, which is the last while any of its results is awaited.
    this.#replace(this.#messages.length, imagesOf(callId, images));
  }

  #addToEvents(text: string): void {
    const last = this.#messages.at(-1);
    if (last?.role === "user") this.#replace(this.#messages.length - 1, withLine(last, `\n\n${text}`));
  }

  #clip(limit: number): void {
    for (const [position, group] of this.#groups.entries()) {
      if (group.tokens <= limit) continue;
      const entry = this.#entries[group.entry];
      const messages = this.#messages.slice(group.message, this.#groups[position + 1]?.message);
      for (const [offset, message] of messages.entries()) {
        // A cut through a rendered batch would lose whole events, and join one sender's text to another's name.
        const late = message.role === "user" ? message.late?.results : undefined;
        const isOpen = (id: string): boolean => late?.some(({ callId }) => callId === id) ?? false;
        const cut = entry?.type === "events" && messageFor(shortenEvents(entry.items, limit), isOpen);
        this.#replace(
          group.message + offset,
          cut
            ? { ...message, text: cut.text, ...(cut.late && { late: cut.late }) }
            : shorten(message, limit / messages.length),
        );
      }
    }
  }
}
