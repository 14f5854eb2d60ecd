import type { Clock } from "../../base/clock.ts";

/** All that one agent has under way, by key, so that any of it can be aborted and none outlives the agent. */
export class Jobs {
  readonly #clock: Clock;
  readonly #onCrash: (error: unknown) => void;
  readonly #aborts = new Map<string, (reason?: unknown) => void>();

  /** Jobs turn the failures that they expect into events. `onCrash` gets any other. */
  constructor(clock: Clock, onCrash: (error: unknown) => void) {
    this.#clock = clock;
    this.#onCrash = onCrash;
  }

  /** Starts `work` at once, in place of any job with this key. */
  start(key: string, work: (signal: AbortSignal) => Promise<void>): void {
    const controller = new AbortController();
    const forget = this.#add(key, (reason) => controller.abort(reason));
    work(controller.signal).then(forget, (error: unknown) => {
      forget();
      if (!controller.signal.aborted) this.#onCrash(error);
    });
  }

  /** Sets a timer, in place of any job with this key. */
  after(key: string, ms: number, callback: () => void): void {
    const cancel = this.#clock.after(ms, () => {
      forget();
      callback();
    });
    const forget = this.#add(key, cancel);
  }

  /** For work that only waits, and has nothing to abort. */
  watch(work: Promise<void>): void {
    work.catch(this.#onCrash);
  }

  has(key: string): boolean {
    return this.#aborts.has(key);
  }

  /** Lets a job that has done its work report it, without being aborted by what follows. */
  forget(key: string): void {
    this.#aborts.delete(key);
  }

  abort(key: string, reason?: unknown): void {
    const abort = this.#aborts.get(key);
    this.#aborts.delete(key);
    abort?.(reason);
  }

  /** Aborts a job whose time has run out, with the reason that `AbortSignal.timeout` would give. */
  expire(key: string): void {
    this.abort(key, new DOMException("The time has run out.", "TimeoutError"));
  }

  abortAll(which: (key: string) => boolean = () => true): void {
    for (const key of [...this.#aborts.keys()].filter(which)) this.abort(key);
  }

  #add(key: string, abort: (reason?: unknown) => void): () => void {
    this.abort(key);
    this.#aborts.set(key, abort);
    return () => {
      if (this.#aborts.get(key) === abort) this.#aborts.delete(key);
    };
  }
}
