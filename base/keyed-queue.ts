/** Runs the work for one key in the order of the calls, and that of different keys side by side. */
export class KeyedQueue {
  /** The newest work for each key, until it ends. */
  readonly #newest = new Map<string, Promise<unknown>>();

  /** A failure rejects only its own call. */
  async run<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const result = this.#newest.get(key)?.then(work, work) ?? work();
    this.#newest.set(key, result);
    try {
      return await result;
    } finally {
      if (this.#newest.get(key) === result) this.#newest.delete(key);
    }
  }
}
