import {
  type Attributes,
  type Context,
  context,
  type Histogram,
  type Link,
  type Span,
  type SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { SafepointError } from "../../base/error.ts";
import { writeJson } from "../../base/json.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import type { Instruments } from "./metrics.ts";
import { headersOf } from "./propagation.ts";

/** What one agent's operations are recorded with. */
export interface Recorder {
  readonly tracer: Tracer | undefined;
  readonly instruments: Instruments | undefined;
  /** The agent's kind, which every metric has. */
  readonly kind: Attributes;
  /** The agent itself, which only spans have. */
  readonly identity: Attributes;
  /** Takes the secrets out of a value. It is absent unless content may be recorded. */
  readonly mask: (<Value>(value: Value) => Value) | undefined;
  /** Every call into the SDK goes through this, since a processor or a sampler may throw. */
  safely<Result>(work: () => Result): Result | undefined;
}

interface Options {
  name: string;
  parent: Context;
  /** For both the span and the metric, so each must have few values. */
  labels: Attributes;
  kind?: SpanKind;
  links?: Link[];
  duration?: Histogram | undefined;
}

export interface OperationError {
  type: string;
  /** It may quote content. */
  message?: string | undefined;
}

/** A span and its duration. No method throws, and only the first `end` counts. */
export class Operation {
  readonly context: Context;
  readonly #recorder: Recorder;
  readonly #options: Options;
  readonly #span: Span | undefined;
  readonly #began = performance.now();
  #ended = false;

  constructor(recorder: Recorder, options: Options) {
    const { name, parent, labels, kind, links } = options;
    this.#recorder = recorder;
    this.#options = options;
    this.#span = recorder.safely(() =>
      recorder.tracer?.startSpan(name, { kind, links, attributes: labels }, parent),
    );
    this.context = this.#span ? trace.setSpan(parent, this.#span) : parent;
    this.record((span) => span.setAttributes(recorder.identity));
  }

  get headers(): TraceHeaders | undefined {
    return headersOf(trace.getSpan(this.context));
  }

  get seconds(): number {
    return (performance.now() - this.#began) / 1000;
  }

  /** Calls `write` only if the span is sampled and open, so that nothing is built in vain. */
  record(write: (span: Span) => void): void {
    const span = this.#span;
    if (span?.isRecording()) this.#recorder.safely(() => write(span));
  }

  /** The same for content, which is left out unless the developer has asked for it. */
  recordContent(name: string, read: () => unknown): void {
    const { mask } = this.#recorder;
    if (!mask) return;
    this.record((span) => {
      const value = mask(read());
      span.setAttribute(name, typeof value === "string" ? value : writeJson(value));
    });
  }

  run<Result>(work: () => Result): Result {
    return context.with(this.context, work);
  }

  /** Ends it when the signal aborts, whether or not the work heeds that. Returns a function that stops watching. */
  endOnAbort(signal: AbortSignal, timeoutType: string): () => void {
    const end = (): void =>
      signal.reason instanceof Error && signal.reason.name === "TimeoutError"
        ? this.end("timeout", { type: timeoutType })
        : this.end("aborted");
    if (signal.aborted) end();
    else signal.addEventListener("abort", end, { once: true });
    return () => signal.removeEventListener("abort", end);
  }

  end(outcome: string, failure?: OperationError): void {
    if (this.#ended) return;
    this.#ended = true;
    const { safely, mask } = this.#recorder;
    const { duration, labels } = this.#options;
    const ending = (): Attributes => ({
      "safepoint.outcome": outcome,
      ...(failure && { "error.type": failure.type }),
    });
    this.record((span) => {
      span.setAttributes(ending());
      if (failure) span.setStatus({ code: SpanStatusCode.ERROR, message: mask?.(failure.message) });
    });
    safely(() => this.#span?.end());
    safely(() => duration?.record(this.seconds, { ...labels, ...ending() }, this.context));
  }
}

/** Our code, or else the name of the error's class. */
export function errorTypeOf(error: unknown): string {
  if (error instanceof SafepointError) return error.code;
  return (error instanceof Error && error.constructor.name) || "_OTHER";
}
