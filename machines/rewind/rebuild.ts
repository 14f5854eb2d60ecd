import type { Note } from "../context.ts";
import type { AssistantEntry, Entry } from "../entry.ts";
import type { AgentEvent } from "../event.ts";
import { withHeard } from "../heard.ts";
import type { BatchItem } from "../markers.ts";
import type { Output } from "../output.ts";
import { PLACEHOLDERS } from "../placeholders.ts";
import { senderOf } from "../rules/queue.ts";
import { sideTextNote } from "../side-briefing.ts";
import { isOfSideTurn } from "../turn-stamp.ts";
import { entryOf, unpromptedNote } from "./notes.ts";

type Of<Type extends Output["type"]> = Extract<Output, { type: Type }>;

/**
 * A legal trajectory that tells what these outputs tell. It stands in for one that was summarised or never existed.
 * It has no reasoning and no images from tools, and may order an event differently than the model first read it.
 */
export function rebuild(outputs: readonly Output[]): Entry[] {
  const standing = outputs.filter(({ dropped }) => !dropped);
  const builder = new Builder(sideAnswersIn(standing));
  const replaced = replacedIn(standing);
  for (const output of standing)
    if (output.type !== "input" || !replaced.has(output.id)) builder.take(output);
  const entries = builder.finish();
  const heard = standing.flatMap((each) =>
    each.type === "heard" ? { id: each.messageId, chars: each.chars } : [],
  );
  return entries.map((entry) => heard.reduce((known, part) => withHeard(known, part) ?? known, entry));
}

/** By event. A reply in format 1 does not name its event, which settles next. */
function sideAnswersIn(outputs: readonly Output[]): Map<string, Note> {
  const notes = new Map<string, Note>();
  for (const [index, output] of outputs.entries()) {
    if (output.type !== "reply" || !output.parallel) continue;
    const next = outputs[index + 1];
    const id = output.answers?.[0] ?? (next?.type === "settled" && next.id);
    if (id) notes.set(id, { type: "answered", answer: output.text, messageId: output.messageId });
  }
  return notes;
}

/** The events that the model never read. A recorded one has settled by then, so only the order of outputs tells. */
function replacedIn(outputs: readonly Output[]): Set<string> {
  const [replaced, keyed] = [new Set<string>(), new Set<string>()];
  const unread = new Map<string, string>();
  for (const output of outputs) {
    if (output.type === "input" && output.event.replaces !== undefined) {
      const key = senderOf(output.event) + output.event.replaces;
      const before = unread.get(key);
      if (before !== undefined) replaced.add(before);
      if (output.strategy === "record") unread.set(key, output.id);
      keyed.add(output.id);
    } else if (output.type === "settled" && output.status === "expired" && keyed.has(output.id))
      replaced.add(output.id);
    else if ((output.type === "reply" || output.type === "tool") && !output.parallel) unread.clear();
  }
  return replaced;
}

class Builder {
  readonly #entries: Entry[] = [];
  /** The events that wait for a safe point. */
  readonly #queue = new Map<string, BatchItem>();
  /** The events that the model has read and not answered. */
  readonly #open = new Set<string>();
  /** The calls that the turn waits for, and those that may yet have a late result. */
  readonly #awaited = new Set<string>();
  readonly #tasks = new Set<string>();
  /** The newest message, while further calls of it may start. */
  #message: AssistantEntry | undefined;
  readonly #sideAnswers: ReadonlyMap<string, Note>;
  /** The newest halt. It settles after all that it has stopped. */
  #halt: string | undefined;
  #wasStopped = false;
  #isInterrupted = false;

  constructor(sideAnswers: ReadonlyMap<string, Note>) {
    this.#sideAnswers = sideAnswers;
  }

  take(output: Output): void {
    switch (output.type) {
      case "input":
        this.#input(output);
        return;
      case "verdict":
        this.#verdict(output);
        return;
      case "message":
        if (isOfSideTurn(output))
          this.#queue.set(output.messageId, sideTextNote(output.messageId, output.text));
        else this.#message = this.#say(output);
        return;
      case "reply":
        if (!output.parallel) this.#say(output);
        return;
      case "discarded":
        if (output.kept && this.#awaited.size === 0) {
          const { messageId: id, text } = output;
          this.#entries.push({ type: "cutoff", id, text, ...(isOfSideTurn(output) && { parallel: true }) });
        }
        return;
      case "tool":
        if (!output.parallel) this.#tool(output);
        return;
      case "settled":
        this.#settled(output);
    }
  }

  finish(): Entry[] {
    this.#read();
    return this.#entries;
  }

  #input({ id, event, strategy, rule }: Of<"input">): void {
    if (rule === "withdraw") this.#queue.delete(event.withdraws ?? id);
    if (strategy === "ignore") return;
    if (event.content === undefined) {
      if (strategy === "cancel") this.#halt = id;
      return;
    }
    const note: Note | undefined = strategy === "record" ? { type: "quiet" } : this.#sideAnswers.get(id);
    this.#queue.set(id, { event, ...(note && { note }) });
    // An interrupt's outputs follow it. It is read at the next result, settlement or message.
    if (strategy === "cancel" || strategy === "preempt") this.#isInterrupted = true;
    if (this.#open.size + this.#awaited.size === 0) this.#read();
  }

  #verdict({ id, verdict }: Of<"verdict">): void {
    const item = this.#queue.get(id);
    if (item && verdict === "record") item.note = { type: "recorded" };
    if (verdict === "cancel" || verdict === "preempt") this.#isInterrupted = true;
  }

  #tool({ callId, name, status, text, answers }: Of<"tool">): void {
    if (status === "started") {
      if (this.#awaited.has(callId) || this.#tasks.has(callId)) return;
      this.#message ??= this.#say({ messageId: `calls:${callId}`, text: "", answers });
      this.#message.calls.push({ id: callId, name, arguments: text });
      this.#awaited.add(callId);
    } else if (status === "notice") return;
    else if (this.#awaited.delete(callId)) {
      this.#entries.push({ type: "result", callId, status, text });
      if (status === "background" || status === "aborted") this.#tasks.add(callId);
      if (this.#awaited.size === 0) this.#read();
    } else if (this.#tasks.has(callId) || status === "skipped") {
      // The arguments of a call that never started, such as a denied one, are not among these outputs.
      this.#isInterrupted ||= status === "skipped";
      if (status !== "aborted") this.#tasks.delete(callId);
      const id = `${status}:${callId}`;
      const call = { id: callId, name, status };
      const event: AgentEvent = { id, type: "tool.result", source: { type: "tool" }, content: text, call };
      this.#queue.set(id, { event, note: { type: "quiet" } });
    }
  }

  #settled({ id, status, text }: Of<"settled">): void {
    const item = this.#queue.get(id);
    if (item && status === "expired") item.note = { type: "expired" };
    // The model had read it sooner than was thought, or a halt has appended it.
    else if (item && !item.note) this.#read();
    if (id === this.#halt && this.#wasStopped) this.#entries.push({ type: "stop", mode: "halt", tasks: [] });
    this.#wasStopped = status === "interrupted";
    if (!this.#open.delete(id) || this.#open.size + this.#awaited.size > 0) return;
    if (status === "failed") this.#entries.push({ type: "failure", code: "model_failed", message: text });
    this.#read();
  }

  #say({
    messageId: id,
    text,
    answers,
  }: Pick<Of<"message">, "messageId" | "text" | "answers">): AssistantEntry {
    const last = this.#entries.at(-1);
    const hasRead =
      this.#isInterrupted || this.#awaited.size > 0 || answers?.some((each) => this.#queue.has(each));
    if (hasRead || !last || last.type === "assistant") this.#read();
    if (this.#entries.at(-1) === last && (!last || last.type === "assistant"))
      this.#entries.push(...entryOf([unpromptedNote()]));
    const message: AssistantEntry = { type: "assistant", id, text, calls: [] };
    this.#entries.push(message);
    this.#message = undefined;
    return message;
  }

  /** A safe point. */
  #read(): void {
    for (const callId of this.#awaited)
      this.#entries.push({ type: "result", callId, status: "unknown", text: PLACEHOLDERS.unknown });
    this.#awaited.clear();
    this.#isInterrupted = false;
    this.#message = undefined;
    for (const [id, { note }] of this.#queue) if (!note) this.#open.add(id);
    this.#entries.push(...entryOf([...this.#queue.values()]));
    this.#queue.clear();
  }
}
