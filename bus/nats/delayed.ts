import type { JsMsg, Msg, NatsConnection } from "nats";
import type { Clock } from "../../base/clock.ts";

/**
 * The longest delay of an alarm. It bounds the lateness that a worker with a wrong clock can cause after it has gone.
 */
const LONGEST_DELAY_MS = 3_600_000;
const JUMP_MS = 5000;

/**
 * The alarms that this worker has put back for being early. The server counts their delays, so they are
 * too long once this worker's clock has jumped forward.
 */
export class Delayed {
  readonly #nats: NatsConnection;
  readonly #clock: Clock;
  /** By their sequence in the stream, in the order in which they were put back. */
  readonly #alarms = new Map<number, { reply: string; since: number }>();
  #offset = Number.POSITIVE_INFINITY;

  constructor(nats: NatsConnection, clock: Clock) {
    this.#nats = nats;
    this.#clock = clock;
  }

  putBack(message: JsMsg, ms: number): void {
    this.followClock();
    // A delay with a fraction would have it delivered again at once.
    message.nak(Math.ceil(Math.min(ms, LONGEST_DELAY_MS)));
    const { reply } = message as JsMsg & Pick<Msg, "reply">;
    this.#alarms.delete(message.seq);
    if (reply && ms > JUMP_MS) this.#alarms.set(message.seq, { reply, since: performance.now() });
  }

  /**
   * If the clock has jumped, asks the server to redeliver these alarms. The server ignores any that has fired
   * meanwhile.
   */
  followClock(): void {
    const now = performance.now();
    const offset = this.#clock.now() - now;
    const hasJumped = offset - this.#offset > JUMP_MS;
    this.#offset = hasJumped ? offset : Math.min(offset, this.#offset);
    for (const [seq, { reply, since }] of this.#alarms) {
      if (!hasJumped && now - since < LONGEST_DELAY_MS) break;
      if (hasJumped) this.#nats.publish(reply, "-NAK");
      this.#alarms.delete(seq);
    }
  }
}
