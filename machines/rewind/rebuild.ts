import type { AssistantEntry, Entry } from "../entry.ts";
import type { AgentEvent } from "../event.ts";
import { withHeard } from "../heard.ts";
import { type BatchItem, PLACEHOLDERS } from "../markers.ts";
import type { Output } from "../output.ts";
import { senderOf } from "../rules/queue.ts";
import { isOfSideTurn } from "../turn-stamp.ts";
import { entryOf, unpromptedNote } from "./notes.ts";

type Of<Type extends Output["type"]> = Extract<Output, { type: Type }>;

/**
 * A legal trajectory that tells what these outputs tell. It stands in for one that was summarised or never existed.
 * It has no reasoning and no images from tools, and may order an event differently than the model first read it.
 */
export function rebuild(outputs: readonly Output[]): Entry[] {
  const builder = new Builder();
  const standing = outputs.filter(({ dropped }) => !dropped);
  const replaced = replacedIn(standing);
  for (const output of standing)
    if (output.type !== "input" || !replaced.has(output.id)) builder.take(output);
  return builder.finish();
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
  #sideAnswer: string | undefined;
  /** The newest halt. It settles after all that it has stopped. */
  #halt: string | undefined;
  #wasStopped = false;
  #isInterrupted = false;

  take(output: Output): void {
    switch (output.type) {
      case "input":
        this.#input(output);
        return;
      case "verdict":
        this.#verdict(output);
        return;
      case "message":
        if (!isOfSideTurn(output))
          this.#message = { type: "assistant", id: output.messageId, text: output.text, calls: [] };
        return;
      case "reply":
        if (output.parallel) this.#sideAnswer = output.text;
        else this.#say({ type: "assistant", id: output.messageId, text: output.text, calls: [] });
        return;
      case "discarded":
        if (output.kept && this.#awaited.size === 0) {
          const { messageId: id, text } = output;
          this.#entries.push({ type: "cutoff", id, text, ...(isOfSideTurn(output) && { parallel: true }) });
        }
        return;
      case "heard":
        for (const entry of this.#entries)
          Object.assign(entry, withHeard(entry, { id: output.messageId, chars: output.chars }));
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
    this.#queue.set(id, { event, ...(strategy === "record" && { note: { type: "quiet" } }) });
    // An interrupt's outputs follow it. It is read at the next result, settlement or message.
    if (strategy === "cancel" || strategy === "preempt") this.#isInterrupted = true;
    if (this.#open.size + this.#awaited.size === 0) this.#read();
  }

  #verdict({ id, verdict }: Of<"verdict">): void {
    const item = this.#queue.get(id);
    if (item && verdict === "record") item.note = { type: "recorded" };
    if (verdict === "cancel" || verdict === "preempt") this.#isInterrupted = true;
  }

  #tool({ callId, name, status, text }: Of<"tool">): void {
    if (status === "started") {
      if (this.#awaited.has(callId) || this.#tasks.has(callId)) return;
      const message = this.#message ?? { type: "assistant", id: `calls:${callId}`, text: "", calls: [] };
      if (message.calls.length === 0) this.#say(message);
      message.calls.push({ id: callId, name, arguments: text });
      this.#message = message;
      this.#awaited.add(callId);
    } else if (status === "notice") return;
    else if (this.#awaited.delete(callId)) {
      this.#entries.push({ type: "result", callId, status, text });
      if (status === "background" || status === "aborted") this.#tasks.add(callId);
      if (this.#awaited.size === 0) this.#read();
    } else if (this.#tasks.has(callId)) {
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
    else if (item && this.#sideAnswer === text) item.note = { type: "answered", answer: text };
    // The model had read it sooner than was thought, or a halt has appended it.
    else if (item && !item.note) this.#read();
    if (id === this.#halt && this.#wasStopped) this.#entries.push({ type: "stop", mode: "halt", tasks: [] });
    this.#sideAnswer = undefined;
    this.#wasStopped = status === "interrupted";
    if (!this.#open.delete(id) || this.#open.size + this.#awaited.size > 0) return;
    if (status === "failed") this.#entries.push({ type: "failure", code: "model_failed", message: text });
    this.#read();
  }

  #say(message: AssistantEntry): void {
    const last = this.#entries.at(-1);
    if (this.#isInterrupted || this.#awaited.size > 0 || !last || last.type === "assistant") this.#read();
    if (this.#entries.at(-1) === last && (!last || last.type === "assistant"))
      this.#entries.push(...entryOf([unpromptedNote()]));
    this.#entries.push(message);
    this.#message = undefined;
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
