import type { AgentKey } from "../../base/address.ts";
import { callAt } from "../../base/clock.ts";
import type { BusMessage, Host } from "../bus.ts";
import type { Store } from "./store.ts";

const RETRY_MS = 1000;

type Deliver = (agent: AgentKey, message: BusMessage, key: string) => Promise<void>;

/** Moves scheduled messages to their inboxes when they are due. It keeps one timer, for the earliest. */
export class Alarms {
  readonly #store: Store;
  readonly #host: Host;
  readonly #deliver: Deliver;
  #next: { at: number; cancel(): void } | undefined;
  #delivering: Promise<void> = Promise.resolve();
  #stopped = false;

  constructor(store: Store, host: Host, deliver: Deliver) {
    this.#store = store;
    this.#host = host;
    this.#deliver = deliver;
  }

  /** Makes sure that the store is checked for due alarms at this time or sooner. */
  expect(at: number): void {
    if (this.#stopped || (this.#next && this.#next.at <= at)) return;
    const { clock, report } = this.#host;
    const look = (): void => {
      this.#next = undefined;
      this.#delivering = this.#delivering
        .then(() => this.#deliverDue())
        .catch((error: unknown) => {
          if (!this.#store.failing) report(error);
          this.expect(clock.now() + RETRY_MS);
        });
    };
    this.#next?.cancel();
    if (at <= clock.now()) look();
    else this.#next = { at, cancel: callAt(clock, at, look) };
  }

  stop(): Promise<void> {
    this.#stopped = true;
    this.#next?.cancel();
    return this.#delivering;
  }

  async #deliverDue(): Promise<void> {
    if (this.#stopped) return;
    const alarms = await this.#store.alarms();
    const now = this.#host.clock.now();
    const due = alarms.filter(({ at }) => at <= now);
    await Promise.all(due.map(({ agent, message, key }) => this.#deliver(agent, message, key)));
    const next = alarms[due.length] ?? due.at(-1);
    if (next) this.expect(next.at);
  }
}
