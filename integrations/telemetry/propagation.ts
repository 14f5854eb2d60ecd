// W3C trace context is the wire format whichever propagator the application registers, so none is asked.
import {
  type Context,
  context,
  createTraceState,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  trace,
} from "@opentelemetry/api";
import type { TraceHeaders } from "../../base/trace.ts";
import { readTrace } from "../../base/trace.ts";

export function headersOf(span: Span | undefined): TraceHeaders | undefined {
  const ids = span?.spanContext();
  if (!ids || !isSpanContextValid(ids)) return undefined;
  const flags = ids.traceFlags.toString(16).padStart(2, "0");
  return readTrace(`00-${ids.traceId}-${ids.spanId}-${flags}`.toLowerCase(), ids.traceState?.serialize());
}

export function spanContextOf({ traceparent, tracestate }: TraceHeaders): SpanContext {
  const [, traceId = "", spanId = "", flags = ""] = traceparent.split("-");
  const traceState = tracestate === undefined ? undefined : createTraceState(tracestate);
  return { traceId, spanId, traceFlags: Number.parseInt(flags, 16), traceState, isRemote: true };
}

export const contextOf = (headers: TraceHeaders | undefined): Context =>
  headers ? trace.setSpanContext(ROOT_CONTEXT, spanContextOf(headers)) : ROOT_CONTEXT;

/** Of the caller's active span, if it has one. */
export const activeTrace = (): TraceHeaders | undefined => headersOf(trace.getActiveSpan());

/** Runs work as part of a sender's trace. */
export const underTrace = <Result>(headers: TraceHeaders | undefined, work: () => Result): Result =>
  context.with(contextOf(headers), work);

/** For work that outlives its caller, and must not count as part of the caller's span for ever. */
export const untraced = <Result>(work: () => Result): Result => context.with(ROOT_CONTEXT, work);
