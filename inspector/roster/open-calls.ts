import { type AgentState, awaitsApproval, type Call } from "../../machines/context.ts";
import type { Entry } from "../../machines/entry.ts";
import type { Output } from "../../machines/output.ts";
import { excerpt } from "../commit.ts";

/** What a row says of its agent's calls. */
export interface CallCounts {
  approvals: number;
  tasks: number;
  /** Asked to stop, and still running. */
  stopping: number;
  /** The tools that run, as tasks or after a stop too. Sub-agents have rows of their own. */
  running: number;
  /** The call that matters most now. */
  tool?: { name: string; progress: string | undefined } | undefined;
  /** The last report of each call, by its id. The journal has only some of them. */
  progress: Record<string, string>;
  /** The names of the tools that it has called. */
  tools: string[];
}

type Phase = "approval" | "running" | "task" | "stopping";

/** Of the names, and of the reports. */
const MOST_KEPT = 50;

/** An agent's calls that have not ended. */
export class OpenCalls {
  readonly #calls = new Map<string, { name: string; phase: Phase }>();
  readonly #progress = new Map<string, string>();
  readonly #names = new Set<string>();

  get counts(): CallCounts {
    const calls = [...this.#calls].map(([id, call]) => ({ ...call, progress: this.#progress.get(id) }));
    const count = (wanted: Phase): number => calls.filter(({ phase }) => phase === wanted).length;
    const tool =
      calls.findLast(({ phase }) => phase === "stopping") ?? calls.findLast(({ phase }) => phase !== "task");
    return {
      approvals: count("approval"),
      tasks: count("task"),
      stopping: count("stopping"),
      running: calls.filter(({ name, phase }) => phase !== "approval" && name !== "spawn_agent").length,
      tool: tool && { name: tool.name, progress: tool.progress },
      progress: Object.fromEntries([...this.#progress].slice(0, MOST_KEPT)),
      tools: [...this.#names],
    };
  }

  restore(calls: readonly Call[], entries: readonly Entry[]): void {
    this.#calls.clear();
    this.#names.clear();
    for (const entry of entries)
      if (entry.type === "assistant") for (const { name } of entry.calls) this.#noteName(name);
    for (const call of calls) {
      if (call.phase === "over") continue;
      const wanted = awaitsApproval(call) ? "approval" : call.task ? "task" : "running";
      this.#set(call.id, call.name, call.phase === "stopping" ? "stopping" : wanted);
    }
    for (const id of this.#progress.keys()) if (!this.#calls.has(id)) this.#progress.delete(id);
  }

  noteProgress({ callId, text }: { callId: string; text: string }): void {
    this.#progress.set(callId, excerpt(text));
  }

  /** Returns false if only the journal can tell what has become of the call. */
  hear(output: Output, state: AgentState | undefined): boolean {
    if (output.type === "approval" && !output.agent) this.#set(output.callId, output.name, "approval");
    // Work elsewhere that reports its own end is over, also if it was cancelled.
    const task = output.type === "input" ? output.event.task : undefined;
    if (task && task.status !== "running") this.#calls.delete(task.id);
    if (output.type !== "tool") return true;
    const { callId, name, status, parallel } = output;
    const before = this.#calls.get(callId)?.phase;
    this.#noteName(name);
    // A deferred task reports its progress in notices, and the journal has those.
    if (status !== "background" && (status !== "notice" || before === "task")) this.#progress.delete(callId);
    if (parallel || status === "notice") return true;
    // A call that needs approval may become a task, before or after it starts.
    if (before === "approval" && status === "background") return false;
    if (status === "started" || status === "background") {
      this.#set(callId, name, status === "started" ? "running" : "task");
      return before !== "approval" || state === "tool-running";
    }
    const mayGoOn = before !== "stopping" && (status === "aborted" || status === "timeout");
    // The model is told at once, before the tool has returned.
    if (mayGoOn && (before === "running" || before === "task")) this.#set(callId, name, "stopping");
    else this.#calls.delete(callId);
    return !mayGoOn;
  }

  #set(id: string, name: string, phase: Phase): void {
    this.#calls.set(id, { name: excerpt(name), phase });
    this.#noteName(name);
  }

  /** The newest names are kept. */
  #noteName(given: string): void {
    const name = excerpt(given);
    this.#names.delete(name);
    const [oldest = name] = this.#names.add(name);
    if (this.#names.size > MOST_KEPT) this.#names.delete(oldest);
  }
}
