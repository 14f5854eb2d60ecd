import { type Context, context, trace } from "@opentelemetry/api";
import type { Model } from "../../actors/model.ts";
import { Deferral, type Result } from "../../actors/tools/execute.ts";
import type { AgentKey } from "../../base/address.ts";
import { asSafepointError } from "../../base/error.ts";
import type { Log } from "../../base/log.ts";
import { clip } from "../../base/text.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import type { StoredContext } from "../../machines/context.ts";
import type { AgentEvent } from "../../machines/event.ts";
import type { ToolCall } from "../../machines/message.ts";
import type { OutputBody } from "../../machines/output.ts";
import type { Effects } from "../../machines/step.ts";
import { observeChat } from "./chat.ts";
import { Lineage, type StoredLineage } from "./lineage.ts";
import { errorTypeOf, Operation, type OperationError, type Recorder } from "./operation.ts";
import { contextOf } from "./propagation.ts";
import { Turns } from "./turns.ts";

export type Effect = { [Name in keyof Effects]: { name: Name; params: Effects[Name] } }[keyof Effects];

/** What an observer may know of its agent. */
export interface Observed {
  key: AgentKey;
  kind: string;
  resultChars: number;
  lineage: StoredLineage | undefined;
  context(): StoredContext;
  mask<Value>(value: Value): Value;
}

/**
 * Turns what one agent does into spans, metrics and log lines. It changes nothing that the agent does,
 * and throws only what the work that it wraps has thrown.
 */
export class AgentObserver {
  readonly #agent: Observed;
  readonly #recorder: Recorder;
  readonly #log: Log;
  /** There is no SDK, and it only writes the log. */
  readonly #onlyLogs: boolean;
  readonly #lineage: Lineage;
  readonly #turns: Turns;
  readonly #tools = new Map<string, Operation>();
  /** The jobs that are no part of the main turn, by their signals. */
  readonly #asides = new WeakMap<AbortSignal, Context>();
  #failure: OperationError | undefined;
  #stopped = false;

  constructor(agent: Observed, recorder: Recorder, log: Log) {
    this.#agent = agent;
    this.#recorder = recorder;
    this.#log = log;
    this.#onlyLogs = !recorder.tracer && !recorder.instruments;
    this.#lineage = new Lineage(agent.lineage);
    this.#turns = new Turns({ recorder, lineage: this.#lineage, kind: agent.kind, context: agent.context });
    recorder.safely(() => recorder.instruments?.loaded.add(1, recorder.kind));
  }

  get isTracing(): boolean {
    return this.#recorder.tracer !== undefined;
  }

  /** Runs an effect in its turn's context. Left alone, its jobs would have that of whoever woke the agent. */
  effect(effect: Effect, run: () => unknown): unknown {
    if (this.#onlyLogs) return run();
    this.#recorder.safely(() => this.#follow(effect));
    return context.with(this.#turns.context, run);
  }

  output(output: OutputBody): void {
    if (this.#stopped) return;
    if (!this.#onlyLogs) this.#recorder.safely(() => this.#note(output));
    this.#log.output(output, () => {
      const ids = trace.getSpanContext(this.#turns.context);
      return { agent: this.#agent.key, ...(ids && { trace_id: ids.traceId, span_id: ids.spanId }) };
    });
  }

  /** A cancel takes effect ahead of a backlog, and so before its `input` output. */
  overtake(cause: TraceHeaders | undefined): void {
    this.#turns.expectInterrupt(cause);
  }

  /** The model call with this signal judges the event. */
  route(event: AgentEvent, signal: AbortSignal): void {
    if (event.trace) this.#asides.set(signal, contextOf(event.trace));
  }

  model(model: Model): Model {
    if (this.#onlyLogs) return model;
    return {
      generate: (request) =>
        observeChat(this.#recorder, { model, request, parent: this.#parentFor(request.signal) }),
    };
  }

  async session<Answer>(
    { event, purpose, signal }: { event: AgentEvent; purpose: string; signal: AbortSignal },
    run: () => Promise<Answer | undefined>,
  ): Promise<Answer | undefined> {
    const session = this.#turns.aside(event, purpose);
    this.#asides.set(signal, session.context);
    const stopWatching = session.endOnAbort(signal, "model_timeout");
    try {
      const answer = await session.run(run);
      session.end(answer ? "answered" : "handed_back");
      return answer;
    } catch (error) {
      const { code, message } = asSafepointError(error, "model_failed");
      session.end("failed", { type: code, message });
      throw error;
    } finally {
      stopWatching();
    }
  }

  /** Like `execute`, it starts the tool before it returns. `session` is the signal of the call's side session. */
  async tool(
    { call, signal, session }: { call: ToolCall; signal: AbortSignal; session?: AbortSignal },
    execute: () => Promise<Result>,
  ): Promise<Result> {
    if (this.#onlyLogs) return execute();
    const { kind, instruments } = this.#recorder;
    const isTask = this.#agent.context().calls.some(({ id, task }) => id === call.id && task);
    const earlier = isTask && this.#lineage.ofCall(call.id);
    const tool = new Operation(this.#recorder, {
      name: `execute_tool ${call.name}`,
      // A task that runs again after a restart may have no turn, or one that has nothing to do with it.
      parent: earlier ? contextOf(earlier) : this.#parentFor(session),
      labels: { ...kind, "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name },
      duration: instruments?.toolDuration,
    });
    tool.record((span) =>
      span.setAttributes({ "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function" }),
    );
    tool.recordContent("gen_ai.tool.call.arguments", () => call.arguments);
    if (!session) this.#lineage.setCall(call.id, tool.headers);
    this.#tools.set(call.id, tool);
    const stopWatching = tool.endOnAbort(signal, "timeout");

    const result = await tool.run(execute);
    stopWatching();
    this.#tools.delete(call.id);
    // Masked first: a secret that is cut in two would no longer be found.
    const text = (): string => clip(this.#agent.mask(result.text), this.#agent.resultChars);
    this.#recorder.safely(() => {
      if (result.status === "error")
        tool.end("error", { type: errorTypeOf(result.error), message: this.#recorder.mask && text() });
      else if (result.value instanceof Deferral) tool.end("deferred");
      else tool.recordContent("gen_ai.tool.call.result", text);
    });
    tool.end(result.status);
    return result;
  }

  /** For a letter to another agent: the span of the call that it concerns, or else the agent's latest. */
  traceFor(callId?: string, owner?: string): TraceHeaders | undefined {
    const lineage = this.#lineage;
    return lineage.ofCall(callId) ?? lineage.ofCall(owner) ?? lineage.turn.latest;
  }

  save(snapshot: boolean): StoredLineage | undefined {
    return this.#lineage.save(this.#agent.context().calls, snapshot);
  }

  /** The agent leaves this worker. Its jobs have been aborted, which has ended their spans. */
  stop(): void {
    if (this.#stopped) return;
    this.#stopped = true;
    this.#turns.end("suspended");
    const { safely, instruments, kind } = this.#recorder;
    safely(() => instruments?.loaded.add(-1, kind));
  }

  #parentFor(signal: AbortSignal | undefined): Context {
    return (signal && this.#asides.get(signal)) ?? this.#turns.current()?.context ?? this.#turns.context;
  }

  #follow({ name, params }: Effect): void {
    const turns = this.#turns;
    if (name === "append") {
      if (params.type === "events")
        turns.consume(params.items.flatMap(({ event, note }) => (note ? [] : event)));
      if (params.type === "stop" && params.mode === "halt") turns.halt();
      if (params.type === "failure") this.#failure = { type: params.code, message: params.message };
    } else if (name === "hook") {
      if (params.name === "onTurnStart") turns.start();
      if (params.name === "onInterrupt") turns.interrupt(String(params.details?.mode));
      if (params.name === "onTurnEnd") {
        turns.end(String(params.details?.status), this.#failure);
        this.#failure = undefined;
      }
    } else if (name === "callModel" || name === "prepareCalls") turns.current();
    else if (name === "forget") this.#lineage.turn = {};
  }

  #note(output: OutputBody): void {
    const turns = this.#turns;
    const mark = (name: string, attributes: Record<string, string>): void =>
      turns.current()?.record((span) => span.addEvent(name, attributes));
    switch (output.type) {
      case "input": {
        const { event, strategy, rule } = output;
        const { instruments, kind } = this.#recorder;
        const labels = {
          "safepoint.event.type": event.type,
          "safepoint.strategy": strategy,
          "safepoint.rule": rule,
        };
        const wakes = strategy !== "record" && strategy !== "ignore" && event.content !== undefined;
        turns.arrive(() => ({ ...labels, "safepoint.event.id": event.id }), wakes);
        if (strategy === "cancel" || strategy === "preempt") turns.expectInterrupt(event.trace);
        instruments?.events.add(1, { ...kind, ...labels });
        break;
      }
      case "verdict": {
        const { id, verdict } = output;
        mark("safepoint.verdict", { "safepoint.event.id": id, "safepoint.strategy": verdict });
        if (verdict === "cancel" || verdict === "preempt")
          turns.expectInterrupt(this.#agent.context().queue.find((item) => item.id === id)?.event.trace);
        break;
      }
      case "approval":
        mark("safepoint.approval", { "gen_ai.tool.call.id": output.callId, "gen_ai.tool.name": output.name });
        break;
      case "error":
        mark("safepoint.error", { "error.type": output.code });
        break;
      case "tool":
        // This comes before the abort, which would not say why.
        if (output.status === "timeout") this.#tools.get(output.callId)?.end("timeout", { type: "timeout" });
        if (output.status === "timeout" || output.status === "aborted") this.#tools.delete(output.callId);
        if (output.status === "skipped")
          mark("safepoint.tool.skipped", { "gen_ai.tool.call.id": output.callId });
    }
  }
}
