import type { Clock } from "./clock.ts";

/** Work with a time limit. Exactly one of `done`, `failed` and `aborted` follows. */
export interface Job<Result> {
  ms: number;
  /** The job is also aborted with this. */
  signal?: AbortSignal | undefined;
  work(signal: AbortSignal): Promise<Result>;
  done(result: Result): void;
  /** The work has thrown, or its time has run out. */
  failed(error: unknown): void;
  aborted?(reason: unknown): void;
  /** Takes a result that comes after an abort or a timeout. */
  late?(result: Result): void;
  /** The error for `failed` when the time runs out. */
  timeoutError?(): Error;
}

/** All that one agent has under way, by key, so that any of it can be aborted and none outlives the agent. */
export class Jobs {
  readonly #clock: Clock;
  readonly #onCrash: (error: unknown) => void;
  readonly #aborts = new Map<string, (reason?: unknown) => void>();
  #unnamed = 0;

  /** Jobs turn the failures that they expect into events. `onCrash` gets any other. */
  constructor(clock: Clock, onCrash: (error: unknown) => void) {
    this.#clock = clock;
    this.#onCrash = onCrash;
  }

  /** Starts work that has no time limit, in place of any job with this key. */
  start(key: string, work: (signal: AbortSignal) => Promise<void>): void {
    const controller = new AbortController();
    const remove = this.#add(key, (reason) => controller.abort(reason));
    work(controller.signal).then(remove, (error: unknown) => {
      remove();
      if (!controller.signal.aborted) this.#onCrash(error);
    });
  }

  /** Starts a job with a deadline, in place of any job with this key. */
  run<Result>(key: string, job: Job<Result>): void {
    const controller = new AbortController();
    const { signal } = controller;
    const end = (): void => {
      remove();
      cancelTimer();
      job.signal?.removeEventListener("abort", abortWithParent);
    };
    const abort = (reason: unknown): void => {
      end();
      controller.abort(reason);
      job.aborted?.(signal.reason);
    };
    const abortWithParent = (): void => abort(job.signal?.reason);
    const remove = this.#add(key, abort);
    const cancelTimer = this.#clock.after(job.ms, () => {
      const reason = new DOMException(`It did not end within ${job.ms / 1000} s.`, "TimeoutError");
      const error = job.timeoutError?.() ?? reason;
      end();
      controller.abort(reason);
      job.failed(error);
    });
    job.signal?.addEventListener("abort", abortWithParent);
    const finish = (report: () => void): void => {
      if (signal.aborted) return;
      end();
      report();
    };
    job
      .work(signal)
      .then(
        (result) => (signal.aborted ? job.late?.(result) : finish(() => job.done(result))),
        (error: unknown) => finish(() => job.failed(error)),
      )
      .catch(this.#onCrash);
  }

  /** As `run`, but as a promise, which also rejects when the job is aborted. */
  withTimeout<Result>(
    options: Pick<Job<Result>, "ms" | "signal">,
    work: (signal: AbortSignal) => Result | Promise<Result>,
  ): Promise<Result> {
    return new Promise((done, failed) => {
      options.signal?.throwIfAborted();
      this.run(`job ${++this.#unnamed}`, {
        ...options,
        work: async (signal) => work(signal),
        done,
        failed,
        aborted: failed,
      });
    });
  }

  /** Sets a timer, in place of any job with this key. */
  after(key: string, ms: number, callback: () => void): void {
    const cancel = this.#clock.after(ms, () => {
      remove();
      callback();
    });
    const remove = this.#add(key, cancel);
  }

  /** For work that only waits, and has nothing to abort. */
  watch(work: Promise<void>): void {
    work.catch(this.#onCrash);
  }

  has(key: string): boolean {
    return this.#aborts.has(key);
  }

  abort(key: string, reason?: unknown): void {
    const abort = this.#aborts.get(key);
    this.#aborts.delete(key);
    abort?.(reason);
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
