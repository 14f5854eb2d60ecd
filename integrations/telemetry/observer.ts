import { type Context, context, trace } from "@opentelemetry/api";
import type {
  AgentEvent,
  AgentObserver,
  Model,
  ObservedAgent,
  Output,
  ToolCall,
} from "../../actors/index.ts";
import { asSafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import type { Log } from "../../base/log.ts";
import { clip } from "../../base/text.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import { observeChat } from "./chat.ts";
import { errorTypeOf, Operation, type OperationError, type Recorder } from "./operation.ts";
import { logOutput } from "./output-log.ts";
import { contextOf } from "./propagation.ts";
import { SpanLinks, spanLinksSchema } from "./span-links.ts";
import { Turns } from "./turns.ts";

type Step = Parameters<AgentObserver["on"]>[0];
type ToolResult = Awaited<ReturnType<Parameters<AgentObserver["tool"]>[1]>>;

/**
 * Turns what one agent does into spans, metrics and log lines. It changes nothing that the agent does,
 * and throws only what the work that it wraps has thrown.
 */
export class Observer implements AgentObserver {
  readonly #agent: ObservedAgent;
  readonly #recorder: Recorder;
  readonly #log: Log;
  /** There is no SDK, and it only writes the log. */
  readonly #onlyLogs: boolean;
  readonly #spanLinks: SpanLinks;
  readonly #turns: Turns;
  readonly #tools = new Map<string, Operation>();
  /** The jobs that are no part of the main turn, by their signals. */
  readonly #sideJobs = new WeakMap<AbortSignal, Context>();
  #failure: OperationError | undefined;
  #stopped = false;

  constructor(agent: ObservedAgent, recorder: Recorder, log: Log) {
    this.#agent = agent;
    this.#recorder = recorder;
    this.#log = log;
    this.#onlyLogs = !recorder.tracer && !recorder.instruments;
    this.#spanLinks = new SpanLinks(spanLinksSchema.safeParse(agent.saved).data);
    this.#turns = new Turns({ recorder, spanLinks: this.#spanLinks, agent });
    recorder.safely(() => recorder.instruments?.loaded.add(1, recorder.kind));
  }

  get isTracing(): boolean {
    return this.#recorder.tracer !== undefined;
  }

  on(step: Step): void {
    if (!this.#onlyLogs) this.#recorder.safely(() => this.#follow(step));
  }

  inTurn(work: () => void): void {
    if (this.#onlyLogs) work();
    else context.with(this.#turns.context, work);
  }

  output(output: Output): void {
    if (this.#stopped) return;
    if (!this.#onlyLogs) this.#recorder.safely(() => this.#note(output));
    logOutput(this.#log, output, () => {
      const ids = trace.getSpanContext(this.#turns.context);
      return { agent: this.#agent.key, ...(ids && { trace_id: ids.traceId, span_id: ids.spanId }) };
    });
  }

  /** The model call with this signal judges the event. */
  route(event: AgentEvent, signal: AbortSignal): void {
    if (event.trace) this.#sideJobs.set(signal, contextOf(event.trace));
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
    const session = this.#turns.sideSession(event, purpose);
    this.#sideJobs.set(signal, session.context);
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
  async tool<Result extends ToolResult>(
    { call, signal, session }: { call: ToolCall; signal: AbortSignal; session?: AbortSignal | undefined },
    execute: () => Promise<Result>,
  ): Promise<Result> {
    if (this.#onlyLogs) return execute();
    const { kind, instruments } = this.#recorder;
    const isTask = this.#agent.calls().some(({ id, isTask }) => id === call.id && isTask);
    const earlier = isTask && this.#spanLinks.ofCall(call.id);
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
    if (!session) this.#spanLinks.setCall(call.id, tool.headers);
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
      else if (result.deferred) tool.end("deferred");
      else tool.recordContent("gen_ai.tool.call.result", text);
    });
    tool.end(result.status);
    return result;
  }

  /** For a message to another agent: the span of the call that it concerns, or else the agent's latest. */
  traceFor(callId?: string, owner?: string): TraceHeaders | undefined {
    const spanLinks = this.#spanLinks;
    return spanLinks.ofCall(callId) ?? spanLinks.ofCall(owner) ?? spanLinks.turn.latest;
  }

  save(snapshot: boolean): Json | undefined {
    return this.#spanLinks.save(this.#agent.calls(), snapshot) as Json | undefined;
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
    return (signal && this.#sideJobs.get(signal)) ?? this.#turns.current()?.context ?? this.#turns.context;
  }

  #follow(step: Step): void {
    const turns = this.#turns;
    if (step.type === "read") turns.consume(step.events);
    else if (step.type === "halted") turns.halt();
    else if (step.type === "failed") this.#failure = { type: step.code, message: step.message };
    else if (step.type === "overtaking") turns.expectInterrupt(step.trace);
    else if (step.type === "turnStarted") turns.start();
    else if (step.type === "interrupted") turns.interrupt(step.mode);
    else if (step.type === "working") turns.current();
    else if (step.type === "erased") this.#spanLinks.turn = {};
    else if (step.type === "turnEnded") {
      turns.end(step.status, this.#failure);
      this.#failure = undefined;
    }
  }

  #note(output: Output): void {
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
          turns.expectInterrupt(this.#agent.waitingEvent(id)?.trace);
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
