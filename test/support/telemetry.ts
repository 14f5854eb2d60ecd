import { context, metrics, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { expect, onTestFinished } from "vitest";
import { until } from "./harness.ts";

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

export const idOf = (span) => span.spanContext().spanId;
export const traceOf = (span) => span.spanContext().traceId;
export const parentOf = (span) => span.parentSpanContext?.spanId;
export const outcomeOf = (span) => span.attributes["safepoint.outcome"];
export const linksOf = (span) =>
  span.links.map((link) => [link.attributes["safepoint.link"], link.context.spanId]);

/** Registers the real SDK for one test. Call it first: once all else has closed, it fails if a span is still open. */
export function sdk({ processors = [] } = {}) {
  const exporter = new InMemorySpanExporter();
  const started = [];
  const counter = {
    onStart: (span) => started.push(span),
    onEnd() {},
    async forceFlush() {},
    async shutdown() {},
  };
  const spanProcessors = [...processors, counter, new SimpleSpanProcessor(exporter)];
  const reader = new Reader();
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors }));
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => {
    for (const api of [trace, metrics, context]) api.disable();
    expect(started.filter(({ ended }) => !ended).map(({ name }) => name)).toEqual([]);
  });
  const all = () => exporter.getFinishedSpans();
  const named = (name) => all().filter((span) => span.name === name);
  return {
    all,
    named,
    ended: (name, index = 0) => until(() => named(name)[index]),
    /** All that an exporter would send, as text. */
    dump: () =>
      JSON.stringify(all().map(({ name, attributes, events, status }) => [name, attributes, events, status])),
    /** Runs work in a span of the application's own, and returns the span. */
    inSpan: (name, work) =>
      trace.getTracer("app").startActiveSpan(name, async (span) => {
        await work();
        span.end();
        return span;
      }),
    async points(name) {
      const { scopeMetrics } = (await reader.collect()).resourceMetrics;
      return scopeMetrics.flatMap((scope) => scope.metrics).find((each) => each.descriptor.name === name)
        ?.dataPoints;
    },
  };
}
