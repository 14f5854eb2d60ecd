import type { AgentState } from "../../machines/context.ts";
import type { Output } from "../../machines/output.ts";
import { type Commit, excerpt } from "../commit.ts";
import { type Arrival, arrivalOf } from "./arrival.ts";
import { type Span, Spans } from "./spans.ts";
import { addUsage, NO_USAGE, type Usage } from "./usage.ts";

export interface Step {
  /** Of the last output so far. */
  seq: number;
  at: number;
  /** The last few states, and last the current one. */
  path: readonly AgentState[];
  /** Of the steps so far. */
  usage: Usage;
  /** The types of its outputs. */
  facts: string[];
}

type Of<Type> = Extract<Output, { type: Type }>;

/**
 * Works out spans and states from outputs, which do not record when a model call began. Where the journal
 * has a step, its stored state corrects the inferred one.
 */
export class Timeline {
  readonly steps: Step[] = [];
  readonly spans = new Spans(() => this.#now);
  readonly arrivals: Arrival[] = [];
  /** The step at which each event arrived, each message was written, and each call was made or first answered. */
  readonly stepOf = new Map<string, number>();
  readonly #arrivals = new Map<string, Arrival>();
  readonly #sides = new Map<string, Span>();
  readonly #foreground = new Set<string>();
  #path: readonly AgentState[] = ["idle"];
  #usage = NO_USAGE;
  #thought: Span | undefined;
  #eventsWait = false;
  /** The last outputs were an interrupt of a model call, so a `usage` now is that call's. */
  #aborting = false;
  /** The last output was an error with no model call before it, as when the budget is spent. */
  #failing = false;
  /** The step at which the last model call ended, until something shows how it did. */
  #answered: number | undefined;

  add({ at, seq, outputs, state, context }: Pick<Commit, "at" | "seq" | "outputs"> & Partial<Commit>): void {
    for (const output of outputs) this.#hear(output);
    for (const { id, phase } of changed(context?.calls)) if (phase === "stopping") this.spans.keepRunning(id);
    // No output says that a side session has returned its event to the queue.
    for (const { id, stage } of changed(context?.queue)) {
      if (stage !== "queued" || !this.#sides.has(id)) continue;
      this.spans.close(this.#sides.get(id), "handed back");
      this.#sides.delete(id);
      this.#eventsWait ||= state !== "idle";
    }
    if (state && state !== this.#state) this.#enter(state);
    const facts = [...new Set(outputs.map(({ type }) => type))];
    this.steps.push({ seq, at: Date.parse(at), path: this.#path, usage: this.#usage, facts });
  }

  get #now(): number {
    return this.steps.length;
  }

  get #state(): AgentState | undefined {
    return this.#path.at(-1);
  }

  #enter(state: AgentState): void {
    // A thought that ends with no `usage` and no interrupt was a wrong guess, or its worker died.
    if (this.#thought && this.#thought.to === undefined) {
      if (this.#now - this.#thought.from <= 1) this.spans.remove(this.#thought);
      else this.spans.close(this.#thought, "unknown");
    }
    this.#path = [...this.#path.slice(-2), state];
    this.#thought =
      state === "thinking" ? this.spans.open({ lane: "thinking", label: "model", detail: "" }) : undefined;
    if (state === "thinking") this.#eventsWait = false;
  }

  #wake(): void {
    if (this.#state === "idle") this.#enter("thinking");
    else this.#eventsWait = true;
  }

  #hear(output: Output): void {
    const [aborting, failing] = [this.#aborting, this.#failing];
    this.#failing = false;
    this.#aborting &&= output.type === "discarded" || (output.type === "usage" && output.purpose !== "turn");
    const arrived = arrivalOf(output, this.#now);
    if (arrived) this.arrivals.push(arrived);
    switch (output.type) {
      case "input":
        if (arrived) this.#hearInput(output, arrived);
        break;
      case "verdict": {
        const arrival = this.#arrivals.get(output.id);
        if (arrival) arrival.verdict = output.verdict;
        this.#apply(output.id, output.verdict, arrival?.text ?? "");
        break;
      }
      case "usage":
        this.#hearUsage(output, aborting);
        break;
      case "reply":
      case "message":
        this.stepOf.set(output.messageId, this.#now);
        if (output.type === "reply" && !output.parallel) this.#endTurn("ok", output.text);
        break;
      case "error":
        if (output.waiting) break;
        if (this.#answered !== undefined) this.#endTurn("error", output.message);
        else this.#failing = true;
        break;
      case "approval":
        if (!output.agent) this.#startCall({ ...output, status: "approval", text: output.arguments });
        break;
      case "tool":
        this.#hearTool(output);
        break;
      case "settled":
        this.#hearSettled(output, failing);
    }
  }

  #hearSettled({ id, status, text }: Of<"settled">, failing: boolean): void {
    const side = this.#sides.get(id);
    if (failing && status === "failed" && !side && this.#thought) this.#endTurn("error", text);
    const arrival = this.#arrivals.get(id);
    if (arrival) arrival.outcome = status;
    if (side && text) side.detail = excerpt(text);
    this.spans.close(side, status === "answered" ? "ok" : status === "failed" ? "error" : "aborted");
    this.#arrivals.delete(id);
    this.#sides.delete(id);
  }

  #hearInput({ id, event, strategy, rule }: Of<"input">, arrival: Arrival): void {
    this.#arrivals.set(id, arrival);
    this.stepOf.set(id, this.#now);
    const isHeld = rule === "triage" || (strategy === "queue" && event.waitMs);
    if (strategy !== "record" && strategy !== "ignore" && !isHeld) this.#apply(id, strategy, arrival.text);
  }

  #apply(id: string, strategy: string, text: string | undefined): void {
    const wasRouted = this.#arrivals.get(id)?.verdict !== undefined;
    if (strategy === "parallel" && this.#state !== "idle") {
      this.#sides.set(id, this.spans.open({ lane: "side", label: text ?? "", detail: "side session" }));
      if (wasRouted) this.#eventsWait = false;
    } else if (strategy === "cancel" || strategy === "preempt") {
      this.#aborting = this.#thought !== undefined;
      this.spans.close(this.#thought, "aborted");
      if (strategy === "cancel") for (const side of this.#sides.values()) this.spans.close(side, "aborted");
      this.#foreground.clear();
      this.#answered = undefined;
      this.#enter("interrupted");
      this.#enter(text === undefined ? "idle" : "thinking");
    } else if (strategy === "record") this.#eventsWait = false;
    else if (!wasRouted || this.#arrivals.get(id)?.rule === "triage") this.#wake();
  }

  #hearUsage(usage: Of<"usage">, aborted: boolean): void {
    this.#usage = addUsage(this.#usage, usage);
    if (usage.purpose !== "turn" || aborted) return;
    if (this.#state !== "thinking") this.#enter("thinking");
    this.spans.close(this.#thought, "ok");
    this.#answered = this.#now;
  }

  #endTurn(status: string, text: string): void {
    this.spans.close(this.#thought, status);
    if (this.#thought) Object.assign(this.#thought, { status, detail: excerpt(text) });
    this.#answered = undefined;
    this.#enter(this.#eventsWait ? "thinking" : "idle");
  }

  #startCall(call: Parameters<Spans["startCall"]>[0]): void {
    this.spans.startCall(call);
    if (call.parallel) return;
    if (!this.stepOf.has(call.callId)) this.stepOf.set(call.callId, this.#now);
    this.#foreground.add(call.callId);
    this.#answered = undefined;
    if (this.#state !== "tool-running") this.#enter("tool-running");
  }

  #hearTool(output: Of<"tool">): void {
    const { callId, status, parallel } = output;
    if (status === "notice") return;
    // A call that never started, such as one with bad arguments, has only its end.
    const isUnseen = !parallel && !this.stepOf.has(callId) && this.#answered !== undefined;
    if (status === "started" || isUnseen) this.#startCall(output);
    if (status === "started") return;

    const span = this.spans.ofCall(callId);
    const wasWanted = span?.lane === "tools" && span.to === undefined && span.asked === undefined;
    if (!this.stepOf.has(resultOf(callId))) this.stepOf.set(resultOf(callId), this.#now);
    if (status !== "background") this.spans.endCall(output);
    else if (span) span.detached = this.#now;
    if (this.#foreground.delete(callId)) {
      if (this.#foreground.size === 0) this.#enter("thinking");
    } else if (wasWanted && !["background", "aborted", "skipped"].includes(status)) this.#wake();
  }
}

export const resultOf = (callId: string): string => `result of ${callId}`;

/** The items that a journal entry puts in one of the context's lists. */
const changed = (change: Commit["context"][string] | undefined) =>
  change && "put" in change ? change.put : [];
