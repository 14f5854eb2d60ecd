import type { ModelRequest } from "../../actors/model.ts";
import type { Clock } from "../../base/clock.ts";
import { FairQueue } from "../../base/fair-queue.ts";

type Caller = Pick<ModelRequest, "purpose" | "tenant" | "background" | "signal" | "clock">;

/** Background work leaves this share of the slots free, so that a person need not wait for a long call to end. */
const RESERVED = 1 / 16;
/** When people wait too, background work gets one slot in so many, and so is never starved. */
const BACKGROUND_EVERY = 8;
/** The limit holds for so many rounds after a refusal, and then grows by 1, 2, 4 and so on in each. */
const CALM_ROUNDS = 4;
/** If calls wait and none has ended for so long, the limit grows too: the open ones may run for minutes. */
const STALL_MS = 1500;
/** A 503 may come at random. It speaks of our calls when so many in a row get it in one slot. */
const STRIKES = 3;

/** `busy` is a 429, and `overloaded` a 503. */
type Outcome = "passed" | "busy" | "overloaded" | "other";

/** Decides which calls go to a server, and finds out how many it takes at once. */
export class Lane {
  readonly #most: number;
  readonly #queues = { side: new FairQueue(), person: new FairQueue(), background: new FairQueue() };
  #limit: number;
  #open = 0;
  /** Calls that have passed in this round, which is as many as the limit, and rounds since the last refusal. */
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
      // It takes what is still open. If that is nothing, the number of calls was not the cause.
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
    // Below a limit that the server has set, a slot that we keep free may not be there.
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
