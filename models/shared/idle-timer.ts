import type { Clock } from "../../base/clock.ts";

/** Fires once nothing has touched it for a while. A touch only notes the time, so each chunk can afford one. */
export class IdleTimer {
  readonly #clock: Clock;
  readonly #onIdle: () => void;
  #touchedAt = 0;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, onIdle: () => void) {
    this.#clock = clock;
    this.#onIdle = onIdle;
  }

  start(ms: number): void {
    const check = (): void => {
      // The system's clock can be set back, which must not lengthen the wait without bound.
      this.#touchedAt = Math.min(this.#touchedAt, this.#clock.now());
      // A clock that jumps forward is not silence either, so measure from when the timer was due.
      const left = Math.min(this.#touchedAt + ms - Math.min(due, this.#clock.now()), ms);
      due = this.#clock.now() + left;
      if (left > 0) this.#cancel = this.#clock.after(left, check);
      else this.#onIdle();
    };
    this.stop();
    this.touch();
    let due = this.#touchedAt + ms;
    this.#cancel = this.#clock.after(ms, check);
  }

  touch(): void {
    this.#touchedAt = this.#clock.now();
  }

  stop(): void {
    this.#cancel?.();
  }
}
