import type { AgentState, AgentStatus, Delta, Output } from "../../actors/index.ts";
import type {
  AssistantMessage,
  ChatMessage,
  Fate,
  LateResultPart,
  Part,
  SubAgent,
  TextPart,
  ToolPart,
  UserMessage,
} from "./messages.ts";
import { type CallNews, cardAfter, isOpen, jsonOrText } from "./tool-card.ts";
import { CALL_ENDINGS, turnFailure } from "./wording.ts";

type Update<Type> = Extract<Output | Delta, { type: Type }>;
type Stamp = { turnId?: string | undefined; answers?: string[] | undefined };

const FATES = { interrupted: "stopped", failed: "failed", rejected: "failed", expired: "expired" } as const;

export const isUnsettled = (message: ChatMessage): boolean =>
  message.role === "user" && (message.fate === "waiting" || message.fate === "working");

/**
 * The projection of an agent's outputs and deltas to the messages of a chat. It does no I/O: see `watch`.
 * Stored outputs alone give the same messages as they do with deltas among them, but for reasoning and progress.
 */
export class Conversation {
  /** Oldest first. A reply follows the message that it answers, so a new one is not always the last. */
  messages: ChatMessage[] = [];
  subAgents: readonly SubAgent[] = [];
  /** The questions that wait for the person, as of the last status. */
  questions: NonNullable<AgentStatus["questions"]> = [];
  /** There are older messages than these. */
  hasEarlier = false;
  /** The agent has been deleted, and has had no event since. */
  isDeleted = false;
  /** The ids of the events that the agent has rejected, which have no message. */
  readonly rejected = new Set<string>();
  #state: AgentState = "idle";
  /** A task has ended, and the turn that reads its result has yet to show. */
  #isWaking = false;
  /** The ids of the calls that the turn waits for, as of the last status. */
  #awaited: readonly string[] = [];
  #seq = 0;
  #at = new Date().toISOString();
  #firstAt: string | undefined;
  /** The id of the main turn's newest message. */
  #main: string | undefined;
  /** The id of the message that has each part. */
  readonly #homes = new Map<string, string>();
  /** They open the next turn's message. */
  #lateResults: LateResultPart[] = [];

  /** Whether there is anything for a Stop to end. */
  get isBusy(): boolean {
    return this.#state !== "idle" || this.messages.some(isUnsettled) || this.hasOpenCalls;
  }

  /** Whether a turn runs, or is about to. */
  get isWorking(): boolean {
    return this.#state !== "idle" || this.#isWaking || this.running !== undefined;
  }

  /** Whether the turn has made a call that has no card yet, and that may need an approval too. */
  get hasUnseenCalls(): boolean {
    return this.running !== undefined && this.#awaited.some((id) => !this.#homes.has(id));
  }

  get hasOpenCalls(): boolean {
    return (
      this.subAgents.some(({ state }) => state === "running") ||
      this.messages.some(
        (each) =>
          each.role === "assistant" && each.parts.some((part) => part.type === "tool" && isOpen(part)),
      )
    );
  }

  get isIdle(): boolean {
    return this.#state === "idle";
  }

  /** The main turn's message, while that turn runs. */
  get running(): AssistantMessage | undefined {
    const main = this.assistant(this.#main);
    return main?.status === "running" ? main : undefined;
  }

  user(id: string | undefined): UserMessage | undefined {
    return this.messages.findLast((each): each is UserMessage => each.role === "user" && each.id === id);
  }

  assistant(id: string | undefined): AssistantMessage | undefined {
    if (id === undefined) return undefined;
    return this.messages.findLast(
      (each): each is AssistantMessage => each.role === "assistant" && each.id === id,
    );
  }

  /** The message that has the part with this id, such as a call's card. */
  homeOf(partId: string): AssistantMessage | undefined {
    return this.assistant(this.#homes.get(partId));
  }

  card(callId: string): ToolPart | undefined {
    return this.#part(callId) as ToolPart | undefined;
  }

  apply(update: Output | Delta): void {
    if ("seq" in update) {
      this.#seq = update.seq;
      this.#at = update.at;
      this.#firstAt ??= update.at;
      if (update.dropped) return;
    }
    switch (update.type) {
      case "input":
        this.#onInput(update);
        break;
      case "verdict":
        this.#onRouted(update.id, update.verdict);
        break;
      case "text":
      case "reasoning":
        this.#onDelta(update);
        break;
      case "message":
      case "reply":
      case "discarded":
        this.#onText(update);
        break;
      case "tool":
      case "approval":
      case "decision":
        this.#onCall(update);
        break;
      case "progress":
        this.#onProgress(update.callId, update.text);
        break;
      case "outgoing":
        this.#onOutgoing(update);
        break;
      case "error": {
        const error = update.turnId && !update.waiting && turnFailure(update.code);
        if (error && !update.turnId?.startsWith("side:")) this.#end(this.#messageOf(update), "failed", error);
        break;
      }
      case "settled":
        this.#onSettled(update);
        break;
      case "state":
        this.#state = update.state;
        this.#isWaking = false;
        break;
      case "rewind":
        for (const id of update.ids) this.rejected.delete(id);
        this.#end(this.running, "interrupted");
        this.dropFrom(update.from);
        break;
    }
  }

  /** Adds what no output tells: the sub-agents at work, and what began before the first output that was applied. */
  applyStatus({ state, calls, tasks, questions = [] }: AgentStatus, { isFirst }: { isFirst: boolean }): void {
    this.questions = questions;
    this.#awaited = calls.map(({ id }) => id);
    if (isFirst) {
      this.#state = state;
      for (const { id: callId, name, approval, agent } of calls) {
        const stamp = { v: 1, seq: this.#seq, at: this.#at } as const;
        if (approval && !this.card(callId) && this.hasEarlier)
          this.#onCall({ ...stamp, type: "approval", callId, name, agent, ...approval });
      }
      for (const { id, progress } of tasks) if (progress) this.#onProgress(id, progress);
    }
    const known = new Set(this.subAgents.map(({ id }) => id));
    const subAgents = tasks.flatMap(({ id, agent, arguments: input, state, progress }) =>
      agent && (state === "running" || known.has(id))
        ? { id, kind: agent.kind, task: String(Object(jsonOrText(input)).task ?? input), state, progress }
        : [],
    );
    const shown = subAgents.some(({ state }) => state === "running") ? subAgents : [];
    if (JSON.stringify(shown) !== JSON.stringify(this.subAgents)) this.subAgents = shown;
  }

  /** Removes the messages that began at this `seq` or later. */
  dropFrom(seq: number): void {
    this.messages = this.messages.filter((message) => message.seq < seq);
    this.#lateResults = [];
  }

  #onInput({ id, event, strategy, rule, question }: Update<"input">): void {
    this.isDeleted = false;
    const { content, source, task, attachments: files = [], channel } = event;
    if (content !== undefined && source.type === "user" && (!task || question)) {
      const text = typeof content === "string" ? content : JSON.stringify(content);
      const waits = rule === "router" || this.running || this.messages.some(isUnsettled);
      const fate = waits ? "waiting" : "working";
      this.rejected.delete(id);
      this.messages.push({ role: "user", id, seq: this.#seq, at: this.#at, text, files, channel, fate });
    }
    this.#onRouted(id, strategy);
  }

  #onRouted(id: string, strategy: string): void {
    if (strategy === "cancel") this.#isWaking = false;
    if (strategy === "cancel") this.#end(this.running, "interrupted");
    if (strategy === "preempt") this.#end(this.running, "done");
    if (strategy === "cancel" || strategy === "preempt" || strategy === "parallel")
      this.#setFate(id, "working");
  }

  #onSettled({ id, status, text, turnId }: Update<"settled">): void {
    if (status === "rejected" && !this.user(id)) this.rejected.add(id);
    this.#setFate(id, status !== "answered" ? FATES[status] : turnId || text ? "answered" : "noted");
    const own = this.running?.replyTo === id ? this.running : this.assistant(`side:${id}`);
    this.#end(own, status === "answered" ? "done" : "interrupted");
  }

  #onDelta(delta: Update<"text" | "reasoning">): void {
    const { type, messageId, offset } = delta;
    const id = `${type}:${messageId}`;
    const before = this.#part(id) as TextPart | undefined;
    if ("discarded" in delta && delta.discarded) this.#remove(id);
    else if (before ? before.state === "streaming" : offset === 0) {
      const home = this.homeOf(id) ?? this.#messageOf(delta);
      this.#put(home, { type, id, text: (before?.text ?? "") + delta.text, state: "streaming" });
    }
  }

  #onText(output: Update<"message" | "reply" | "discarded">): void {
    const { type, messageId, text } = output;
    const id = `text:${messageId}`;
    if (type === "discarded" && !output.kept) {
      this.#remove(id);
      return;
    }
    const home = this.homeOf(id) ?? this.#messageOf(output);
    if (text) this.#put(home, { type: "text", id, text, state: type === "discarded" ? "cut-off" : "done" });
    if (type === "message") return;
    this.#end(this.assistant(home.id), type === "reply" ? "done" : "interrupted");
    // The next turn starts at once, and may take long to write anything.
    if (type === "reply" && !home.side && !output.copied)
      for (const { id } of this.messages.filter(isUnsettled)) this.#setFate(id, "working");
  }

  #onCall(news: CallNews): void {
    const before = this.card(news.callId);
    const card = cardAfter(news, before);
    const home = this.homeOf(card.id);
    if (before && isOpen(before) && !isOpen(card) && card.state !== "stopped" && !card.agent)
      this.#isWaking = !this.running;
    if (home) this.#put(home, card);
    else if (news.type === "approval" && !news.turnId) this.#put(this.running ?? this.#aside(card.id), card);
    else if (news.type === "approval" || (news.type === "tool" && news.status === "started"))
      this.#put(this.#messageOf(news), card);
    // A sub-agent that a tool awaits has no card: its report goes to that tool.
    const isOver = before ? before.state !== card.state : this.hasEarlier && card.name !== "spawn_agent";
    if (isOver && (card.state === "done" || card.state === "failed") && news.type === "tool") {
      if (home?.status === "running") return;
      const { id: callId, name, state, output, error } = card;
      const late = { type: "late-result", id: `late:${callId}`, callId, name, state, output, error } as const;
      if (this.running) this.#put(this.running, late);
      else this.#lateResults.push(late);
    }
  }

  #onProgress(callId: string, progress: string): void {
    const [home, card] = [this.homeOf(callId), this.card(callId)];
    if (home && card && isOpen(card)) this.#put(home, { ...card, progress });
  }

  #onOutgoing({ message }: Update<"outgoing">): void {
    const { text, title, card, question, attachments, at } = message;
    const id = `outgoing:${message.id}`;
    // An approval has its card.
    if (message.id.startsWith("approval-")) return;
    // A later output for the same message only tells of its delivery.
    if (this.#homes.has(id) || (this.hasEarlier && at < (this.#firstAt ?? ""))) return;
    const part = { type: "outgoing", id, text, title, card, question, attachments } as const;
    this.#put(this.running ?? this.#aside(message.id), part);
  }

  /** The message that an output of this turn belongs in, which is made if need be. */
  #messageOf({ turnId, answers }: Stamp): AssistantMessage {
    const side = turnId?.startsWith("side:") ?? false;
    // A seeded conversation, and one that format 1 stored, has no turns.
    const read = (answers ?? this.messages.filter(isUnsettled).map(({ id }) => id)).flatMap(
      (id) => this.user(id) ?? [],
    );
    const replyTo = (read.findLast(({ channel }) => channel === undefined) ?? read.at(-1))?.id;
    const ofTurn = side || replyTo === undefined ? turnId : `${turnId}:${replyTo}`;
    const id = (turnId ? ofTurn : this.running?.id) ?? `turn:at:${this.#seq}`;
    const known = this.assistant(id);
    if (known) return known;

    const parts = side ? [] : this.#lateResults.splice(0);
    for (const part of parts) this.#homes.set(part.id, id);
    for (const each of read) {
      this.#setFate(each.id, "working");
      if (!side) this.#end(this.assistant(`side:${each.id}`), "interrupted");
    }
    if (!side) {
      this.#end(this.running, "done");
      this.#main = id;
      this.#isWaking = false;
    }
    // A rewind repeats the outputs that still stand, whose turn has ended.
    const isOver = read.length > 0 && !read.some(isUnsettled);
    return this.#insert({ id, replyTo, side, status: isOver ? "done" : "running", parts });
  }

  /** A message for something that no running turn has said. */
  #aside(id: string): AssistantMessage {
    return this.#insert({ id: `aside:${id}`, side: false, status: "done", parts: [] });
  }

  /** The first reply to a message goes just after it. Any other goes before the messages that still wait. */
  #insert(fields: Omit<AssistantMessage, "role" | "seq" | "at">): AssistantMessage {
    const message = { role: "assistant", seq: this.#seq, at: this.#at, ...fields } as const;
    const { replyTo } = message;
    const index = this.messages.findLastIndex((each) =>
      each.role === "user" ? each.id === replyTo : replyTo !== undefined && each.replyTo === replyTo,
    );
    const after =
      this.messages[index]?.role === "user"
        ? index
        : this.messages.findLastIndex((each) => each.role !== "user" || each.fate !== "waiting");
    this.messages.splice(after + 1, 0, message);
    return message;
  }

  #part(id: string): Part | undefined {
    return this.homeOf(id)?.parts.findLast((part) => part.id === id);
  }

  #put(home: AssistantMessage, part: Part): void {
    const index = home.parts.findLastIndex(({ id }) => id === part.id);
    // Text that still streams when other text begins was that of a worker which has died.
    const stays = (each: Part): boolean =>
      !(each.type === "text" && part.type === "text" && each.state === "streaming");
    const parts =
      index >= 0 ? home.parts.with(index, part) : [...home.parts.filter(stays).map(endReasoning), part];
    this.#homes.set(part.id, home.id);
    this.#replace(home, { ...home, parts });
  }

  #remove(partId: string): void {
    const home = this.homeOf(partId);
    if (home) this.#replace(home, { ...home, parts: home.parts.filter(({ id }) => id !== partId) });
  }

  #end(message: AssistantMessage | undefined, status: AssistantMessage["status"], error?: string): void {
    // A preempt ends a message before it is known that its text was cut off.
    if (!message || (message.status !== "running" && !(status === "interrupted" && !message.side))) return;
    const parts = message.parts
      .map(endReasoning)
      .map((part) => (part.type === "text" && part.state === "streaming" ? cutOff(part) : part))
      .map((part) => (message.side ? endCall(part) : part));
    this.#replace(message, { ...message, status, error, parts });
  }

  #setFate(id: string, fate: Fate): void {
    const message = this.user(id);
    if (message && isUnsettled(message) && message.fate !== fate)
      this.#replace(message, { ...message, fate });
  }

  #replace(before: ChatMessage, after: ChatMessage): void {
    this.messages[this.messages.lastIndexOf(before)] = after;
  }
}

const endReasoning = (part: Part): Part =>
  part.type === "reasoning" && part.state === "streaming" ? { ...part, state: "done" } : part;

/** A side session's calls end with it, also when its worker dies and no output says so. */
const endCall = (part: Part): Part =>
  part.type === "tool" && isOpen(part) ? { ...part, ...CALL_ENDINGS.aborted } : part;

const cutOff = (part: TextPart): TextPart => ({ ...part, state: "cut-off" });
