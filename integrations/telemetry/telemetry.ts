import { ProxyTracer, trace } from "@opentelemetry/api";
import type { ObservedAgent } from "../../actors/index.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { Log } from "../../base/log.ts";
import { findInstruments } from "./metrics.ts";
import { Observer } from "./observer.ts";
import { activeTrace, untraced } from "./propagation.ts";

const SCOPE = "safepoint";

/** Spans and metrics need no option: they go to whichever OpenTelemetry SDK is registered. */
export interface TelemetryOptions {
  /** Puts instructions, messages, tools' arguments and results, and errors' texts on spans. Default: false. */
  content?: boolean;
}

/** One runtime's link to the application's OpenTelemetry SDK and its logger. */
export class OpenTelemetry {
  readonly #log: Log;
  readonly #content: boolean;
  #hasReported = false;

  constructor(log: Log, { content = false }: TelemetryOptions = {}) {
    this.#log = log;
    this.#content = content;
  }

  /** Called as an agent is loaded. If nobody is watching it gets no observer, and its steps pay nothing. */
  observe(agent: ObservedAgent): Observer | undefined {
    const safely = this.#safely;
    const found = safely(() => trace.getTracer(SCOPE));
    // The API hands out a proxy only while no provider is registered.
    const tracer = found instanceof ProxyTracer ? undefined : found;
    const instruments = safely(() => findInstruments(SCOPE));
    if (!tracer && !instruments && !this.#log.followsAgents) return undefined;
    const recorder = {
      tracer,
      instruments,
      safely,
      kind: { "gen_ai.agent.name": agent.kind },
      identity: { "gen_ai.agent.id": agent.key, "gen_ai.conversation.id": agent.key },
      mask: this.#content ? agent.mask : undefined,
    };
    return new Observer(agent, recorder, this.#log);
  }

  readonly activeTrace = activeTrace;
  readonly untraced = untraced;

  readonly #safely = <Result>(work: () => Result): Result | undefined => {
    try {
      return work();
    } catch (cause) {
      const problem = `Telemetry failed (${messageOf(cause)}). Agents go on, and this is reported only once.`;
      if (!this.#hasReported) this.#log.report(new SafepointError("telemetry_failed", problem, { cause }));
      this.#hasReported = true;
      return undefined;
    }
  };
}
