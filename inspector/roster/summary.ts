import { type Address, type AgentKey, addressOf, addressSchema, keyOf } from "../../base/address.ts";
import { type AgentState, type StoredContext, stateSchema } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import { type AgentEvent, textOf } from "../../machines/event.ts";
import { contextAfter } from "../../machines/journal/replay.ts";
import { awaitsAnswer } from "../../machines/needs.ts";
import { type Delta, isOutput, type Output } from "../../machines/output.ts";
import { type Commit, entriesAfter, excerpt } from "../commit.ts";
import { isDenial } from "../denial.ts";
import { type CallCounts, OpenCalls } from "./open-calls.ts";
import { type Status, statusOf } from "./status.ts";
import { type Trouble, troubleIn } from "./trouble.ts";

/** One line of the tree. */
export interface Row extends Address, CallCounts {
  key: AgentKey;
  status: Status;
  /** Absent until the agent has been read or heard. */
  state?: AgentState | undefined;
  parent?: AgentKey | undefined;
  /** What its parent asked of it, and how that has ended. */
  task?: string | undefined;
  ended?: "done" | "stopped" | undefined;
  /** The end of what it is writing: in its turn, and in a side session. */
  draft?: string | undefined;
  sideDraft?: string | undefined;
  trouble?: Trouble | undefined;
  /** No worker serves its kind. */
  unserved?: boolean | undefined;
  parked?: boolean | undefined;
  /** It, or one of its descendants, waits for a person's answer. */
  asks?: boolean | undefined;
  /** When it read a halt or a cancel, if nobody has written to it since. */
  cancelledAt?: number | undefined;
  /** That was a halt. */
  halted?: boolean | undefined;
  /** Why its journal cannot be read. */
  problem?: string | undefined;
  /** Changes whenever its journal may have. */
  revision: number;
}

/** What is known of an agent at one step. Steps from before the journal's snapshot have no `context`. */
interface Known {
  state: AgentState | undefined;
  outputs: readonly Output[];
  entries: readonly Entry[];
  context: StoredContext | undefined;
}

const TAIL = 80;

/** Each shows that a model call no longer waits for its server. */
const ENDS_WAIT = new Set<Output["type"]>(["reply", "tool", "approval", "error", "stopped"]);

export const senderOf = ({ source }: AgentEvent): AgentKey => keyOf(addressSchema.parse(source));

/** Keeps an agent's row: from one read of its journal, and after that from its news alone. */
export class Summary {
  readonly #row: Omit<Row, "status" | keyof CallCounts>;
  readonly #calls = new OpenCalls();
  #unsettled = new Set<string>();
  #seq = 0;

  constructor(key: AgentKey) {
    this.#row = { key, ...addressOf(key), revision: 0 };
  }

  get row(): Row {
    const row = { ...this.#row, ...this.#calls.counts };
    return { ...row, status: statusOf(row) };
  }

  change(fields: Pick<Row, "ended" | "problem">): void {
    Object.assign(this.#row, fields);
  }

  load(commits: readonly Commit[]): void {
    const { state, seq = 0 } = commits.at(-1) ?? {};
    const outputs = commits.flatMap((commit) => commit.outputs);
    this.restore({ state, outputs, entries: entriesAfter(commits), context: contextAfter(commits) });
    this.#row.problem = undefined;
    this.#row.revision++;
    this.#seq = seq;
  }

  restore({ state, outputs, entries, context }: Known): void {
    const row = this.#row;
    for (const output of outputs) {
      this.#noteCancel(output);
      this.#noteProvider(output);
      if (!context) this.#calls.hear(output, state);
    }
    const waits = state === "thinking" && row.trouble?.status === "provider";
    if (!waits) row.trouble = troubleIn(entries);
    row.state = state;
    if (!context) return;

    const { parent, parked, calls, queue, open } = context;
    const read = parent ? entries.flatMap((entry) => (entry.type === "events" ? entry.items : [])) : [];
    const assignment = [...read, ...queue].find(({ event }) => event.parent?.depth)?.event.content;
    row.parent = parent ? keyOf(parent) : undefined;
    if (assignment !== undefined) row.task = excerpt(textOf(assignment));
    row.ended = parent?.state === "reported" ? "done" : parent?.state === "cancelled" ? "stopped" : undefined;
    row.parked = parked;
    row.asks = awaitsAnswer(context);
    this.#unsettled = new Set([...queue, ...open].map(({ id }) => id));
    this.#calls.restore(calls, entries);
  }

  /** Returns false if the news does not tell all that has happened, so that the journal must be read. */
  hear(news: Output | Delta): boolean {
    if (!isOutput(news)) {
      this.#hearDelta(news);
      // No output tells of a resume.
      return this.#seq > 0 && !(this.#row.parked && news.type === "state");
    }
    this.#row.revision++;
    if (news.seq <= this.#seq) return true;
    const follows = news.seq === this.#seq + 1;
    this.#seq = news.seq;
    return this.#hearOutput(news) && follows;
  }

  #hearDelta(delta: Delta): void {
    const row = this.#row;
    if (delta.type === "text") {
      const field = delta.parallel ? "sideDraft" : "draft";
      row[field] = ((delta.offset > 0 ? (row[field] ?? "") : "") + delta.text).slice(-TAIL).toWellFormed();
      if (row.trouble?.status === "provider") row.trouble = undefined;
    } else if (delta.type === "progress") this.#calls.noteProgress(delta);
    else if (delta.type === "state") {
      row.state = stateSchema.parse(delta.state);
      row.revision++;
      row.draft = undefined;
    }
  }

  #hearOutput(output: Output): boolean {
    this.#noteCancel(output);
    this.#noteProvider(output);
    if (!this.#calls.hear(output, this.#row.state)) return false;
    // Only the journal tells which questions are open.
    if (output.type === "outgoing" && output.message.question) return false;
    if (this.#row.asks && (output.type === "outgoing" || output.type === "tool")) return false;
    if (output.type === "input") this.#hearInput(output);
    // Only the trajectory tells whether an error has ended the turn.
    else if (output.type === "error") return output.waiting === true;
    else if (output.type === "tool") return !isDenial(output);
    else if (output.type === "settled") {
      this.#row.sideDraft = undefined;
      // What settles with no input is a command, such as a delete, which no other output tells of.
      if (!this.#unsettled.delete(output.id)) return false;
    }
    // Nor does any output tell that a failure or a denial is no longer the latest.
    return !this.#row.trouble || (output.type !== "reply" && output.type !== "settled");
  }

  #noteProvider(output: Output): void {
    const row = this.#row;
    if (output.type === "error" && output.waiting)
      row.trouble = { status: "provider", text: excerpt(output.message) };
    else if (row.trouble?.status === "provider" && ENDS_WAIT.has(output.type)) row.trouble = undefined;
  }

  #noteCancel(output: Output): void {
    if (output.type !== "verdict" && (output.type !== "input" || output.event.task)) return;
    const cancels = (output.type === "verdict" ? output.verdict : output.strategy) === "cancel";
    this.#row.cancelledAt = cancels ? Date.parse(output.at) : undefined;
    this.#row.halted = cancels && output.type === "input" && output.event.content === undefined;
  }

  #hearInput({ id, event }: Extract<Output, { type: "input" }>): void {
    const row = this.#row;
    row.state ??= "idle";
    this.#unsettled.add(id);

    if (!event.parent?.depth) return;
    row.parent ??= senderOf(event);
    if (event.content !== undefined) row.task ??= excerpt(textOf(event.content));
  }
}
