/** Callbacks that wait to start. Each group's keep their order, and groups take turns, so a large one holds up no other. */
export class FairQueue {
  /** In the order of their turns. */
  readonly #groups = new Map<string, Set<() => void>>();

  get isEmpty(): boolean {
    return this.#groups.size === 0;
  }

  /** Returns a function that takes `start` out of the queue again. */
  add(group: string, start: () => void): () => void {
    const waiting = this.#groups.get(group) ?? new Set();
    this.#groups.set(group, waiting.add(start));
    return () => {
      if (waiting.delete(start) && waiting.size === 0) this.#groups.delete(group);
    };
  }

  /** Removes the callback whose turn it is, if any, and calls it. */
  startNext(): void {
    const [[group, waiting] = []] = this.#groups;
    const [start] = waiting ?? [];
    if (group === undefined || !waiting || !start) return;
    waiting.delete(start);
    this.#groups.delete(group);
    if (waiting.size > 0) this.#groups.set(group, waiting);
    start();
  }
}

/** Makes a function that runs at most `concurrency` tasks at once. The rest wait in a `FairQueue`, or until their signal aborts. */
export function fairLimit(concurrency: number) {
  const queue = new FairQueue();
  let free = concurrency;
  const turn = (group: string, signal?: AbortSignal): Promise<void> =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = (): void => {
        leave();
        reject(signal?.reason);
      };
      const leave = queue.add(group, () => {
        signal?.removeEventListener("abort", abort);
        resolve();
      });
      signal?.addEventListener("abort", abort);
    });
  return async <Result>(
    group: string,
    task: () => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> => {
    if (free > 0) free--;
    else await turn(group, signal);
    try {
      return await task();
    } finally {
      if (queue.isEmpty) free++;
      else queue.startNext();
    }
  };
}
