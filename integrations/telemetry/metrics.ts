import {
  type Counter,
  createNoopMeter,
  type Histogram,
  type Meter,
  metrics,
  type UpDownCounter,
} from "@opentelemetry/api";

export interface Instruments {
  tokens: Histogram;
  chatDuration: Histogram;
  toolDuration: Histogram;
  turnDuration: Histogram;
  events: Counter;
  loaded: UpDownCounter;
}

const series = (first: number, factor: number, length: number): number[] =>
  Array.from({ length }, (_, index) => first * factor ** index);

// The first two are as the GenAI conventions advise. Tools and turns can take far longer than a model call.
const TOKENS = series(1, 4, 14);
const CHAT_SECONDS = series(0.01, 2, 14);
const WORK_SECONDS = series(0.01, 2, 19);

const made = new WeakMap<Meter, Instruments>();

/** Nothing, unless a meter provider is registered. */
export function findInstruments(scope: string): Instruments | undefined {
  const meter = metrics.getMeter(scope);
  if (meter === createNoopMeter()) return undefined;
  const instruments = made.get(meter) ?? createInstruments(meter);
  made.set(meter, instruments);
  return instruments;
}

function createInstruments(meter: Meter): Instruments {
  const seconds = (name: string, description: string, explicitBucketBoundaries: number[]): Histogram =>
    meter.createHistogram(name, { description, unit: "s", advice: { explicitBucketBoundaries } });
  return {
    tokens: meter.createHistogram("gen_ai.client.token.usage", {
      description: "Number of input and output tokens used.",
      unit: "{token}",
      advice: { explicitBucketBoundaries: TOKENS },
    }),
    chatDuration: seconds("gen_ai.client.operation.duration", "GenAI operation duration.", CHAT_SECONDS),
    toolDuration: seconds("safepoint.tool.duration", "How long tools ran.", WORK_SECONDS),
    turnDuration: seconds("safepoint.turn.duration", "How long turns and side sessions took.", WORK_SECONDS),
    events: meter.createCounter("safepoint.events", { description: "Events that arrived.", unit: "{event}" }),
    loaded: meter.createUpDownCounter("safepoint.agents.loaded", {
      description: "Agents in memory.",
      unit: "{agent}",
    }),
  };
}
