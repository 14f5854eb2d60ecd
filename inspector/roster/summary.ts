import { type Address, type AgentKey, addressOf, addressSchema, keyOf } from "../../base/address.ts";
import { type AgentState, awaitsApproval, isWanted, stateSchema } from "../../machines/context.ts";
import { type AgentEvent, textOf } from "../../machines/event.ts";
import { contextAfter } from "../../machines/journal/replay.ts";
import { type Delta, isOutput, type Output } from "../../machines/output.ts";
import { type Commit, entriesAfter, excerpt } from "../commit.ts";

/** One line of the tree. */
export interface Row extends Address {
  key: AgentKey;
  /** Absent until the agent has been read or heard. */
  state?: AgentState | undefined;
  parent?: AgentKey | undefined;
  /** What its parent asked of it, and how that has ended. */
  task?: string | undefined;
  ended?: "done" | "stopped" | undefined;
  /** The tool that it runs, or the end of what it is writing. */
  doing?: string | undefined;
  tasks: number;
  approvals: number;
  parked?: boolean | undefined;
  /** When it read a halt or a cancel, if nobody has written to it since. */
  cancelledAt?: number | undefined;
  /** That was a halt. */
  halted?: boolean | undefined;
  /** Why its journal cannot be read. */
  problem?: string | undefined;
  /** Changes whenever its journal may have. */
  revision: number;
}

const TAIL = 80;

export const senderOf = ({ source }: AgentEvent): AgentKey => keyOf(addressSchema.parse(source));

/** Keeps an agent's row: from one read of its journal, and after that from its news alone. */
export class Summary {
  readonly #row: Omit<Row, "tasks" | "approvals">;
  readonly #calls = new Map<string, { name: string; phase: "approval" | "running" | "task" }>();
  #unsettled = new Set<string>();
  #draft = "";
  #progress = "";
  #seq = 0;

  constructor(key: AgentKey) {
    this.#row = { key, ...addressOf(key), revision: 0 };
  }

  get row(): Row {
    const calls = [...this.#calls.values()];
    const count = (wanted: string): number => calls.filter(({ phase }) => phase === wanted).length;
    const tool = calls.findLast(({ phase }) => phase !== "task")?.name;
    const doing = tool ? [tool, this.#progress].filter(Boolean).join(" · ") : this.#draft.toWellFormed();
    return { ...this.#row, doing: doing || undefined, tasks: count("task"), approvals: count("approval") };
  }

  change(fields: Pick<Row, "ended" | "problem">): void {
    Object.assign(this.#row, fields);
  }

  load(commits: readonly Commit[]): void {
    const { parent, parked, calls, queue, open } = contextAfter(commits);
    const read = parent
      ? entriesAfter(commits).flatMap((entry) => (entry.type === "events" ? entry.items : []))
      : [];
    const assignment = [...read, ...queue].find(({ event }) => event.parent?.depth)?.event.content;
    const row = this.#row;
    row.state = commits.at(-1)?.state;
    row.parent = parent ? keyOf(parent) : undefined;
    if (assignment !== undefined) row.task = excerpt(textOf(assignment));
    row.ended = parent?.state === "reported" ? "done" : parent?.state === "cancelled" ? "stopped" : undefined;
    for (const { outputs } of commits) for (const output of outputs) this.#noteCancel(output);
    row.parked = parked;
    row.problem = undefined;
    row.revision++;
    this.#seq = commits.at(-1)?.seq ?? 0;
    this.#unsettled = new Set([...queue, ...open].map(({ id }) => id));
    this.#calls.clear();
    for (const call of calls.filter(isWanted)) {
      const phase = awaitsApproval(call) ? "approval" : call.task ? "task" : "running";
      this.#calls.set(call.id, { name: call.name, phase });
    }
  }

  /** Returns false if the news does not tell all that has happened, so that the journal must be read. */
  hear(news: Output | Delta): boolean {
    if (!isOutput(news)) {
      this.#hearDelta(news);
      return this.#seq > 0;
    }
    this.#row.revision++;
    if (news.seq <= this.#seq) return true;
    const follows = news.seq === this.#seq + 1;
    this.#seq = news.seq;
    return this.#hearOutput(news) && follows;
  }

  #hearDelta(delta: Delta): void {
    if (delta.type === "text" && !delta.parallel) {
      this.#draft = ((delta.offset > 0 ? this.#draft : "") + delta.text).slice(-TAIL);
    } else if (delta.type === "progress" && this.#calls.get(delta.callId)?.phase === "running") {
      this.#progress = excerpt(delta.text, TAIL);
    } else if (delta.type === "state") {
      this.#row.state = stateSchema.parse(delta.state);
      this.#row.revision++;
      this.#draft = this.#progress = "";
    }
  }

  #hearOutput(output: Output): boolean {
    this.#noteCancel(output);
    if (output.type === "input") this.#hearInput(output);
    else if (output.type === "approval" && !output.agent)
      this.#calls.set(output.callId, { name: excerpt(output.name), phase: "approval" });
    else if (output.type === "error") return output.code !== "parked";
    // What settles with no input is a command, such as a delete, which no other output tells of.
    else if (output.type === "settled") return this.#unsettled.delete(output.id);
    else if (output.type === "tool" && !output.parallel && output.status !== "notice") {
      const phase =
        output.status === "started" ? "running" : output.status === "background" ? "task" : undefined;
      const before = this.#calls.get(output.callId)?.phase;
      // A call that needs approval may become a task, before or after it starts.
      if (before === "approval" && phase === "task") return false;
      if (before === "approval" && phase === "running" && this.#row.state !== "tool-running") return false;
      if (phase) this.#calls.set(output.callId, { name: excerpt(output.name), phase });
      else this.#calls.delete(output.callId);
    }
    return true;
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
