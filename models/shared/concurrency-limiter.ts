import type { ModelRequest } from "../../actors/index.ts";
import type { Clock } from "../../base/clock.ts";
import { FairQueue } from "../../base/fair-queue.ts";

type Caller = Pick<ModelRequest, "purpose" | "tenant" | "background" | "signal" | "clock">;

/** Background work leaves this share of the slots free, so that a person need not wait for a long call to end. */
const RESERVED = 1 / 16;
/** When people wait too, background work gets one slot in this many, so that it is never starved. */
const BACKGROUND_EVERY = 8;
/** After a refusal the limit holds for this many rounds, and then grows by 1, 2, 4 and so on in each round. */
const CALM_ROUNDS = 4;
/** If calls wait and none has ended for this long, the limit grows too: the open calls may run for minutes. */
const STALL_MS = 1500;
/** A 503 may come at random, so the limit is lowered only after this many in a row in one slot. */
const STRIKES = 3;

/** `busy` is a 429, and `overloaded` a 503. */
type Outcome = "passed" | "busy" | "overloaded" | "other";

/**
 * Limits the calls that are open to a server, chooses which waiting call goes next, and adapts the limit to the
 * server's refusals.
 */
export class ConcurrencyLimiter {
  readonly #most: number;
  readonly #queues = { side: new FairQueue(), person: new FairQueue(), background: new FairQueue() };
  #limit: number;
  #open = 0;
  /**
   * The calls that have succeeded in this round, and the rounds since the last refusal. A round is as many calls as
   * the limit.
   */
  #passed = 0;
  #rounds = 0;
  #sinceBackground = 0;
  /** For each free slot whose last call got a 503, how many in a row have. */
  readonly #strikes: number[] = [];
  #clock: Clock | undefined;
  #stopWatching: (() => void) | undefined;

  constructor(most: number) {
    this.#most = most;
    this.#limit = most;
  }

  /** Resolves when the call has a slot, to the function that gives it back. It rejects if the signal aborts first. */
  enter({ purpose, tenant = "", background, signal, clock }: Caller): Promise<(outcome: Outcome) => void> {
    this.#clock = clock;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = (): void => {
        remove();
        this.#fill();
        reject(signal.reason);
      };
      const queue = this.#queues[background ? "background" : purpose === "side" ? "side" : "person"];
      const remove = queue.add(tenant, () => {
        signal.removeEventListener("abort", abort);
        const strikes = this.#strikes.pop() ?? 0;
        resolve((outcome) => this.#leave(outcome, strikes));
      });
      signal.addEventListener("abort", abort);
      this.#fill();
    });
  }

  /** Whether no call is open but the one that asks. */
  get isAlone(): boolean {
    return this.#open === 1;
  }

  #leave(outcome: Outcome, strikes: number): void {
    this.#open--;
    if (outcome === "overloaded" && strikes + 1 < STRIKES) this.#strikes.push(strikes + 1);
    else if (outcome === "busy" || outcome === "overloaded") {
      // The server accepted the calls that are still open, so that is the new limit. If there are none, concurrency
      // was not the cause.
      this.#limit = this.#open > 0 ? Math.min(this.#open, this.#limit) : this.#most;
      this.#passed = this.#rounds = 0;
    } else if (outcome === "passed" && this.#limit < this.#most && ++this.#passed >= this.#limit)
      this.#grow();
    this.#stopWatching?.();
    this.#stopWatching = undefined;
    this.#fill();
  }

  #grow(): void {
    this.#passed = 0;
    this.#limit = Math.min(this.#limit + Math.floor(2 ** (this.#rounds++ - CALM_ROUNDS)), this.#most);
  }

  #fill(): void {
    this.#startCalls();
    if (this.#limit === this.#most || Object.values(this.#queues).every(({ isEmpty }) => isEmpty)) {
      this.#stopWatching?.();
      this.#stopWatching = undefined;
      return;
    }
    this.#stopWatching ??= this.#clock?.after(STALL_MS, () => {
      this.#stopWatching = undefined;
      this.#rounds = Math.max(this.#rounds, CALM_ROUNDS);
      this.#grow();
      this.#fill();
    });
  }

  #startCalls(): void {
    const { side, person, background } = this.#queues;
    // Reserve slots only at the full limit. Once the server has refused calls, a slot that we keep free may not
    // exist.
    const reserved = this.#limit === this.#most ? Math.floor(RESERVED * this.#most) : 0;
    while (this.#open < this.#limit) {
      const people = side.isEmpty ? person : side;
      const isDue = people.isEmpty
        ? this.#open < this.#limit - reserved
        : this.#sinceBackground >= BACKGROUND_EVERY - 1;
      const next = isDue && !background.isEmpty ? background : people;
      if (next.isEmpty) return;
      this.#sinceBackground = next === background || background.isEmpty ? 0 : this.#sinceBackground + 1;
      this.#open++;
      next.startNext();
    }
  }
}
