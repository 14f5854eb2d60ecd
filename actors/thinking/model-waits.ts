import { isoTime } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import type { Agent } from "../agent/agent.ts";
import type { Model } from "../model.ts";

const LOG_EVERY_MS = 60_000;

/** An outage reaches every agent at once, so the log has one line a minute for each model. */
const loggedAt = new WeakMap<Model, number>();

/** Says that one call waits: in the status for as long as it does, and once for each cause in the outputs. */
export class WaitNotice {
  readonly #agent: Agent;
  readonly #model: Model;
  #told: Set<string> | undefined;

  constructor(agent: Agent, model: Model) {
    this.#agent = agent;
    this.#model = model;
  }

  start({ code, message: cause }: SafepointError, until: number): void {
    const { write, clock, thinking, report } = this.#agent;
    const message = `Waiting for the model. ${cause}`;
    if (thinking.modelWaits.size === 0) write();
    thinking.modelWaits.set(this, { code, message, retryAt: isoTime(until) });
    this.#told ??= new Set();
    if (!this.#told.has(code)) write({ output: { type: "error", code, message, waiting: true } });
    this.#told.add(code);
    if (Math.abs(clock.now() - (loggedAt.get(this.#model) ?? -Infinity)) < LOG_EVERY_MS) return;
    loggedAt.set(this.#model, clock.now());
    report(new SafepointError(code, message));
  }

  end(): void {
    const { thinking, journal, write } = this.#agent;
    // `find` goes by the journal.
    if (thinking.modelWaits.delete(this) && !journal.hasRested) write();
  }
}
