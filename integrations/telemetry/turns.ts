import { type Attributes, type Context, type Link, ROOT_CONTEXT } from "@opentelemetry/api";
import type { AgentEvent, ObservedAgent } from "../../actors/index.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import { Operation, type OperationError, type Recorder } from "./operation.ts";
import { contextOf, spanContextOf } from "./propagation.ts";
import type { SpanLinks } from "./span-links.ts";

/** The SDK keeps this many links and events on a span by default, and a backlog may have any number. */
const KEPT = 128;

const linksTo = (spans: readonly (TraceHeaders | undefined)[], reason: string): Link[] =>
  spans.flatMap((span) =>
    span ? { context: spanContextOf(span), attributes: { "safepoint.link": reason } } : [],
  );

interface Options {
  recorder: Recorder;
  spanLinks: SpanLinks;
  agent: ObservedAgent;
}

/** What is known of the next turn before it starts. */
interface NextTurn {
  causes: TraceHeaders[];
  arrivals: Attributes[];
  /** The event that cancels or preempts. */
  urgent?: TraceHeaders | undefined;
  interrupted?: TraceHeaders | undefined;
  /** It goes on with earlier work, so with no cause of its own it stays in that trace. */
  continues?: boolean;
}

const newNextTurn = (): NextTurn => ({ causes: [], arrivals: [] });

/** One agent's `invoke_agent` and `interrupt` spans, and what each of them follows from. */
export class Turns {
  readonly #options: Options;
  #open: Operation | undefined;
  #next = newNextTurn();
  /** A turn was under way when the agent was loaded. Its span starts once the turn does something. */
  #inherited: boolean;

  constructor(options: Options) {
    this.#options = options;
    this.#inherited = options.agent.isInTurn();
  }

  /** Of the open span, if there is one. */
  get context(): Context {
    return this.#open?.context ?? ROOT_CONTEXT;
  }

  /** The turn under way. */
  current(): Operation | undefined {
    if (!this.#inherited) return this.#open;
    const { latest, cause } = this.#options.spanLinks.turn;
    // A span that died with its worker was never exported, so it is the second choice for a parent.
    return this.#begin(cause ?? latest, linksTo([latest], "resumes"));
  }

  /** News of a call that brings no context of its own follows from the call. */
  causeOf({ trace, call, task }: AgentEvent): TraceHeaders | undefined {
    return trace ?? this.#options.spanLinks.ofCall(call?.id ?? task?.id);
  }

  /** Notes an event's arrival on the turn under way, or else on the one that it is about to start. */
  arrive(describe: () => Attributes, wakes: boolean): void {
    const turn = this.current();
    if (turn) turn.record((span) => span.addEvent("safepoint.event", describe()));
    else if (wakes && this.#next.arrivals.length < KEPT) this.#next.arrivals.push(describe());
  }

  /** This event is about to cancel or preempt. */
  expectInterrupt(cause: TraceHeaders | undefined): void {
    this.#next.urgent = cause;
  }

  /** The model is about to read these. */
  consume(events: readonly AgentEvent[]): void {
    const causes = events.flatMap((event) => this.causeOf(event) ?? []);
    const turn = this.current();
    if (turn) turn.record((span) => span.addLinks(linksTo(causes, "event")));
    else {
      this.#next.causes = [...this.#next.causes, ...causes].slice(0, KEPT);
      this.#next.continues ||= events.some(({ own }) => own);
    }
  }

  /** No turn will come of the events so far. */
  halt(): void {
    this.#next = newNextTurn();
  }

  start(): void {
    const { spanLinks, agent } = this.#options;
    const { causes, arrivals, urgent, interrupted, continues } = this.#next;
    this.#next = newNextTurn();
    const inTask = continues || agent.isInTask();
    const cause =
      causes.find((each) => each.traceparent === urgent?.traceparent) ??
      causes[0] ??
      (inTask ? spanLinks.turn.latest : undefined);
    const others = causes.filter((each) => each.traceparent !== cause?.traceparent);
    const turn = this.#begin(cause, [...linksTo(others, "event"), ...linksTo([interrupted], "follows")]);
    turn.record((span) => {
      for (const arrival of arrivals) span.addEvent("safepoint.event", arrival);
    });
  }

  end(outcome: string, failure?: OperationError): void {
    this.#open?.end(outcome, failure);
    this.#open = undefined;
    this.#inherited = false;
  }

  /** An interrupt has a span of its own, so that a cascade shows even in agents that only wait for their children. */
  interrupt(mode: string): void {
    const { recorder, spanLinks, agent } = this.#options;
    const turn = this.current();
    const { latest } = spanLinks.turn;
    const { urgent } = this.#next;
    const interrupt = new Operation(recorder, {
      name: `interrupt ${agent.kind}`,
      parent: contextOf(urgent ?? latest),
      labels: { ...recorder.kind, "safepoint.interrupt.mode": mode },
      links: urgent && linksTo([latest], "interrupts"),
    });
    interrupt.end("ok");
    const { headers } = interrupt;
    turn?.record((span) => span.addLinks(linksTo([headers], "interrupt")));
    this.#next.interrupted ??= turn?.headers;
    if (mode === "preempt") return;
    spanLinks.turn = { latest: headers };
    for (const call of agent.calls()) if (call.hasWorkingChild) spanLinks.setCall(call.id, headers);
  }

  /** A session beside the main turn. */
  sideSession(event: AgentEvent, purpose: string): Operation {
    const cause = this.causeOf(event);
    const parent = cause || purpose !== "side" ? contextOf(cause) : this.context;
    return this.#invoke(purpose, parent, cause ? linksTo([this.#open?.headers], "beside") : []);
  }

  #begin(cause: TraceHeaders | undefined, links: Link[]): Operation {
    this.#inherited = false;
    this.#open = this.#invoke("turn", contextOf(cause), links);
    this.#options.spanLinks.turn = { latest: this.#open.headers, cause };
    return this.#open;
  }

  #invoke(purpose: string, parent: Context, links: Link[]): Operation {
    const { recorder, agent } = this.#options;
    return new Operation(recorder, {
      name: `invoke_agent ${agent.kind}`,
      parent,
      links,
      labels: { ...recorder.kind, "gen_ai.operation.name": "invoke_agent", "safepoint.purpose": purpose },
      duration: recorder.instruments?.turnDuration,
    });
  }
}
