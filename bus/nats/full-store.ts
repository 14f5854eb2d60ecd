import { SafepointError } from "../../base/error.ts";
import type { Host } from "../bus.ts";
import { ACK_WAIT_MS } from "./layout.ts";
import type { Place } from "./streams.ts";

/** A write that has not been tried for this long is no longer wanted. A claim is tried at each delivery. */
const FORGET_MS = 2 * ACK_WAIT_MS;

/**
 * The store counts as full until no write has been refused for this long. A little room may let one write through,
 * and not the next.
 */
const CALM_MS = 1000;

/** A claim is tried at each delivery, and no write that waits is tried less often. */
const RECENT_MS = ACK_WAIT_MS + 500;

/** Knows which writes wait for room, and tells the host once when the first does, and once when none is left. */
export class FullStore {
  readonly #host: Host;
  /** When each was last refused, oldest first. */
  readonly #waiting = new Map<string, number>();
  #since: number | undefined;
  #ending: NodeJS.Timeout | undefined;
  #refusal: { place: Place; cause: SafepointError; at: number } | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  /** The newest refusal of any write, if it is recent. */
  get fault(): SafepointError | undefined {
    return this.#refusal && Date.now() - this.#refusal.at < RECENT_MS ? this.#refusal.cause : undefined;
  }

  /** Where a write was last refused, unless room has been found since. */
  get lastRefused(): Place | undefined {
    return this.#refusal?.place;
  }

  noRoomAt(place: Place, cause: SafepointError): void {
    this.#refusal = { place, cause, at: Date.now() };
  }

  hasRoom(): void {
    if (!this.fault) this.#refusal = undefined;
  }

  /** Only for a write that waits. */
  refused(doing: string, cause: SafepointError): void {
    clearTimeout(this.#ending);
    this.#waiting.delete(doing);
    this.#waiting.set(doing, Date.now());
    if (this.#since !== undefined) return;
    this.#since = Date.now();
    const problem = `${cause.message} Agents wait until there is room, and deleting one makes some.`;
    this.#host.report(new SafepointError(cause.code, problem, { cause }));
  }

  done(doing: string): void {
    if (this.#waiting.size === 0) return;
    this.#waiting.delete(doing);
    for (const [other, refusedAt] of this.#waiting) {
      if (Date.now() - refusedAt < FORGET_MS) return;
      this.#waiting.delete(other);
    }
    const seconds = ((Date.now() - (this.#since ?? 0)) / 1000).toFixed(1);
    this.#ending = setTimeout(() => {
      this.#since = undefined;
      this.#host.inform?.(`No write waits for room in JetStream any more, after ${seconds} s.`);
    }, CALM_MS).unref();
  }
}
