import type { AgentState } from "../../machines/context.ts";
import { type Route, textOf } from "../../machines/event.ts";
import type { Output } from "../../machines/output.ts";
import { type Commit, excerpt } from "../commit.ts";

/** Some work, from one step to another. */
export interface Span {
  lane: "thinking" | "tools" | "side" | "agents";
  label: string;
  detail: string;
  from: number;
  /** Absent while it runs. */
  to?: number;
  /** The step at which the turn stopped waiting for it. */
  detached?: number;
  /** How it ended; or `approval`, for a wait at the gate. */
  status?: string;
  callId?: string;
}

/** An event; or, in the same lane, a reset or an error. */
export interface Arrival {
  step: number;
  strategy: Route["strategy"] | "reset" | "error";
  /** The rule that chose the strategy, or the error's code. */
  rule: string;
  source: string;
  /** Absent in a halt. */
  text: string | undefined;
  verdict?: string;
  outcome?: string;
}

export interface Usage {
  calls: number;
  /** The calls for which the model's server sent no counts. */
  uncounted: number;
  input: number;
  output: number;
  cached: number;
}

export interface Step {
  at: number;
  /** The last few states, and last the current one. */
  path: readonly AgentState[];
  /** Of the steps so far. */
  usage: Usage;
  /** The types of its outputs. */
  facts: string[];
}

const RESET = { strategy: "reset", rule: "command", source: "user", text: "The model forgets" } as const;

type Of<Type> = Extract<Output, { type: Type }>;

/**
 * Works out spans and states from outputs, which do not record when a model call began. Where the journal
 * has a step, its state corrects the reckoning.
 */
export class Timeline {
  readonly steps: Step[] = [];
  readonly spans: Span[] = [];
  readonly arrivals: Arrival[] = [];
  /** The step at which each event arrived, each message was written, and each call was made or first answered. */
  readonly stepOf = new Map<string, number>();
  readonly #arrivals = new Map<string, Arrival>();
  readonly #calls = new Map<string, Span>();
  readonly #sides = new Map<string, Span>();
  readonly #foreground = new Set<string>();
  #path: readonly AgentState[] = ["idle"];
  #usage: Usage = { calls: 0, uncounted: 0, input: 0, output: 0, cached: 0 };
  #thought: Span | undefined;
  #eventsWait = false;
  /** The last outputs were an interrupt of a model call, so a `usage` now is that call's. */
  #aborting = false;
  /** The last output was an error with no model call before it, as when the budget is spent. */
  #failing = false;
  /** The step at which the last model call ended, until something shows how it did. */
  #answered: number | undefined;

  add({ at, outputs, state, context }: Pick<Commit, "at" | "outputs"> & Partial<Commit>): void {
    for (const output of outputs) this.#hear(output);
    // No output says that a side session has returned its event to the queue.
    for (const { id, stage } of context?.queue && "put" in context.queue ? context.queue.put : []) {
      if (stage !== "queued" || !this.#sides.has(id)) continue;
      this.#close(this.#sides.get(id), "handed back");
      this.#sides.delete(id);
      this.#eventsWait ||= state !== "idle";
    }
    if (state && state !== this.#state) this.#enter(state);
    const facts = [...new Set(outputs.map(({ type }) => type))];
    this.steps.push({ at: Date.parse(at), path: this.#path, usage: this.#usage, facts });
  }

  get #now(): number {
    return this.steps.length;
  }

  get #state(): AgentState | undefined {
    return this.#path.at(-1);
  }

  #open(span: Omit<Span, "from">, from = this.#now): Span {
    const opened = { ...span, from };
    this.spans.push(opened);
    return opened;
  }

  #close(span: Span | undefined, status: string): void {
    if (span && span.to === undefined) Object.assign(span, { to: this.#now, status: span.status ?? status });
  }

  #enter(state: AgentState): void {
    // A thought that ends with no `usage` and no interrupt was a wrong guess, or its worker died.
    if (this.#thought && this.#thought.to === undefined) {
      if (this.#now - this.#thought.from <= 1) this.spans.splice(this.spans.lastIndexOf(this.#thought), 1);
      else this.#close(this.#thought, "unknown");
    }
    this.#path = [...this.#path.slice(-2), state];
    this.#thought =
      state === "thinking" ? this.#open({ lane: "thinking", label: "model", detail: "" }) : undefined;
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
    switch (output.type) {
      case "input":
        this.#hearInput(output);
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
        this.#hearError(output);
        break;
      case "rewind":
        this.arrivals.push({ ...RESET, text: `Rewound to before ${output.before}`, step: this.#now });
        break;
      case "reset":
        this.arrivals.push({ ...RESET, step: this.#now });
        break;
      case "approval":
        if (!output.agent) this.#startCall(output, { detail: excerpt(output.arguments), status: "approval" });
        break;
      case "tool":
        this.#hearTool(output);
        break;
      case "settled": {
        const endsTurn = failing && output.status === "failed" && !this.#sides.has(output.id);
        if (endsTurn && this.#thought) this.#endTurn("error", output.text);
        const arrival = this.#arrivals.get(output.id);
        if (arrival) arrival.outcome = output.status;
        this.#arrivals.delete(output.id);
        this.#close(this.#sides.get(output.id), output.status === "answered" ? "ok" : "aborted");
        this.#sides.delete(output.id);
      }
    }
  }

  #hearError({ code, message, waiting }: Of<"error">): void {
    const about = { source: "the runtime", rule: excerpt(code, 40), text: excerpt(message, 400) };
    this.arrivals.push({ ...about, strategy: "error", step: this.#now });
    if (waiting) return;
    if (this.#answered !== undefined) this.#endTurn("error", message);
    else this.#failing = true;
  }

  #hearInput({ id, event, strategy, rule }: Of<"input">): void {
    const text = event.content === undefined ? undefined : excerpt(textOf(event.content));
    const source = event.parent ? "parent" : excerpt(event.source.type, 40);
    const arrival: Arrival = { step: this.#now, source, text, strategy, rule };
    this.arrivals.push(arrival);
    this.#arrivals.set(id, arrival);
    this.stepOf.set(id, this.#now);
    const isHeld = rule === "triage" || (strategy === "queue" && event.waitMs);
    if (strategy !== "record" && strategy !== "ignore" && !isHeld) this.#apply(id, strategy, text);
  }

  #apply(id: string, strategy: string, text: string | undefined): void {
    const wasRouted = this.#arrivals.get(id)?.verdict !== undefined;
    if (strategy === "parallel" && this.#state !== "idle") {
      this.#sides.set(id, this.#open({ lane: "side", label: text ?? "", detail: "side session" }));
      if (wasRouted) this.#eventsWait = false;
    } else if (strategy === "cancel" || strategy === "preempt") {
      this.#aborting = this.#thought !== undefined;
      this.#close(this.#thought, "aborted");
      if (strategy === "cancel") for (const side of this.#sides.values()) this.#close(side, "aborted");
      this.#foreground.clear();
      this.#answered = undefined;
      this.#enter("interrupted");
      this.#enter(text === undefined ? "idle" : "thinking");
    } else if (strategy === "record") this.#eventsWait = false;
    else if (!wasRouted || this.#arrivals.get(id)?.rule === "triage") this.#wake();
  }

  #hearUsage(usage: Of<"usage">, aborted: boolean): void {
    const { purpose } = usage;
    const {
      inputTokens,
      outputTokens = 0,
      cachedTokens = 0,
    }: Partial<Of<"usage">> = usage.estimated ? {} : usage;
    const { calls, uncounted, input, output, cached } = this.#usage;
    this.#usage = {
      calls: calls + 1,
      uncounted: uncounted + Number(inputTokens === undefined),
      input: input + (inputTokens ?? 0),
      output: output + outputTokens,
      cached: cached + cachedTokens,
    };
    if (purpose !== "turn" || aborted) return;
    if (this.#state !== "thinking") this.#enter("thinking");
    this.#close(this.#thought, "ok");
    this.#answered = this.#now;
  }

  #endTurn(status: string, text: string): void {
    this.#close(this.#thought, status);
    if (this.#thought) Object.assign(this.#thought, { status, detail: excerpt(text) });
    this.#answered = undefined;
    this.#enter(this.#eventsWait ? "thinking" : "idle");
  }

  #startCall(
    { callId, name }: { callId: string; name: string },
    about: Pick<Span, "detail" | "status">,
  ): void {
    this.#close(this.#calls.get(callId), "unknown");
    if (!this.stepOf.has(callId)) this.stepOf.set(callId, this.#now);
    const lane = name === "spawn_agent" ? "agents" : "tools";
    const label = lane === "agents" ? taskIn(about.detail) : excerpt(name);
    this.#calls.set(callId, this.#open({ lane, label, callId, ...about }));
    this.#foreground.add(callId);
    this.#answered = undefined;
    if (this.#state !== "tool-running") this.#enter("tool-running");
  }

  #hearTool(output: Of<"tool">): void {
    const { callId, name, status, text, parallel } = output;
    if (status === "notice") return;
    if (status === "started" && parallel) {
      this.#calls.set(
        callId,
        this.#open({ lane: "side", label: excerpt(name), detail: excerpt(text), callId }),
      );
      return;
    }
    // A call that never started, such as one with bad arguments, has only its end.
    const isUnseen = !parallel && !this.stepOf.has(callId) && this.#answered !== undefined;
    if (status === "started" || isUnseen) this.#startCall(output, { detail: excerpt(text) });
    if (status === "started") return;

    const span = this.#calls.get(callId);
    if (!this.stepOf.has(resultOf(callId))) this.stepOf.set(resultOf(callId), this.#now);
    if (span && status === "background") span.detached = this.#now;
    else {
      this.#close(span, status);
      this.#calls.delete(callId);
    }
    if (this.#foreground.delete(callId)) {
      if (this.#foreground.size === 0) this.#enter("thinking");
    } else if (
      span?.lane === "tools" &&
      status !== "background" &&
      status !== "aborted" &&
      status !== "skipped"
    ) {
      this.#wake();
    }
  }
}

export const resultOf = (callId: string): string => `result of ${callId}`;

/** The arguments have been cut short, so they may no longer be JSON. */
const taskIn = (input: string): string => /"task": ?"((?:[^"\\]|\\.)*)/.exec(input)?.[1] ?? "sub-agent";
