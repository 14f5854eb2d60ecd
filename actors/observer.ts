// The kernel's port for telemetry. An observer changes nothing that its agent does.

import type { Json } from "../base/json.ts";
import type { TraceHeaders } from "../base/trace.ts";
import { isWanted } from "../machines/context.ts";
import type { AgentEvent } from "../machines/event.ts";
import type { ToolCall } from "../machines/message.ts";
import type { Output } from "../machines/output.ts";
import type { Effects, Lifecycle } from "../machines/step.ts";
import type { Agent } from "./agent/agent.ts";
import type { Model } from "./model.ts";

/** What telemetry may read of an agent. Inside `on`, it still shows the agent from before the step. */
export interface ObservedAgent {
  readonly key: string;
  readonly kind: string;
  readonly resultChars: number;
  /** What `save` last returned, perhaps on another worker. */
  readonly saved: Json | undefined;
  isInTurn(): boolean;
  /** It is a sub-agent that works on its task. */
  isInTask(): boolean;
  calls(): { id: string; isTask: boolean; hasWorkingChild: boolean }[];
  waitingEvent(id: string): AgentEvent | undefined;
  mask<Value>(value: Value): Value;
}

/** Records one agent for telemetry. It throws only what the work that it wraps has thrown. */
export interface AgentObserver {
  readonly isTracing: boolean;
  on(
    step:
      | Lifecycle
      | { type: "read"; events: AgentEvent[] }
      | { type: "failed"; code: string; message: string }
      // `overtaking`: a cancel takes effect ahead of a backlog, and so before its `input` output.
      | { type: "overtaking"; trace: TraceHeaders | undefined }
      | { type: "working" | "halted" | "erased" },
  ): void;
  output(output: Output): void;
  /** Runs work as part of the current turn. */
  inTurn(work: () => void): void;
  /** The model call with this signal judges the event. */
  route(event: AgentEvent, signal: AbortSignal): void;
  model(model: Model): Model;
  session<Answer>(
    session: { event: AgentEvent; purpose: string; signal: AbortSignal },
    run: () => Promise<Answer | undefined>,
  ): Promise<Answer | undefined>;
  /** It starts the tool before it returns. `session` is the signal of the call's side session. */
  tool<Result extends { status: "ok" | "error"; text: string; error?: unknown; deferred?: object }>(
    call: { call: ToolCall; signal: AbortSignal; session?: AbortSignal | undefined },
    execute: () => Promise<Result>,
  ): Promise<Result>;
  /** For a message to another agent: the span of the call that it concerns, or else the agent's latest. */
  traceFor(callId?: string, owner?: string): TraceHeaders | undefined;
  /** What the next journal entry must keep, if anything. */
  save(snapshot: boolean): Json | undefined;
  /** The agent leaves this worker. */
  stop(): void;
}

export interface Telemetry {
  /** Called as an agent is loaded. If nobody is watching there is no observer, and its steps pay nothing. */
  observe(agent: ObservedAgent): AgentObserver | undefined;
  /** Of the caller's active span, if it has one. */
  activeTrace(): TraceHeaders | undefined;
  /** Runs work that outlives its caller, outside the caller's span. */
  untraced<Result>(work: () => Result): Result;
}

export const toObserved = (agent: Agent, saved: Json | undefined): ObservedAgent => ({
  key: agent.key,
  kind: agent.address.kind,
  resultChars: agent.limits.resultChars,
  saved,
  isInTurn: () => agent.context().turning,
  isInTask: () => agent.context().parent?.state === "working",
  calls: () =>
    agent.context().calls.map((call) => ({
      id: call.id,
      isTask: call.task !== undefined,
      hasWorkingChild: call.remote?.child !== undefined && isWanted(call),
    })),
  waitingEvent: (id) => agent.context().queue.find((item) => item.id === id)?.event,
  mask: (value) => agent.secrets.maskJson(value, { keys: true }),
});

export type Effect = { [Name in keyof Effects]: { name: Name; params: Effects[Name] } }[keyof Effects];

/** Tells the observer of an effect, and runs that in the turn's span. Its jobs would otherwise be in the sender's. */
export function observeEffect(observer: AgentObserver, { name, params }: Effect, run: () => void): void {
  if (name === "notify") observer.on(params);
  else if (name === "callModel" || name === "prepareCalls") observer.on({ type: "working" });
  else if (name === "forget") observer.on({ type: "erased" });
  else if (name === "append") {
    if (params.type === "events")
      observer.on({ type: "read", events: params.items.flatMap(({ event, note }) => (note ? [] : event)) });
    if (params.type === "stop" && params.mode === "halt") observer.on({ type: "halted" });
    if (params.type === "failure")
      observer.on({ type: "failed", code: params.code, message: params.message });
  }
  observer.inTurn(run);
}
