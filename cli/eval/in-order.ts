import { setMaxListeners } from "node:events";

interface Batch<Result> {
  count: number;
  concurrency: number;
  signal: AbortSignal;
  /** Does one job. It should reject soon after its signal aborts. */
  run(index: number, signal: AbortSignal): Promise<Result>;
  take(result: Result): void;
}

/**
 * Runs jobs side by side, and hands over their results in the jobs' order. After an abort or a failure it still
 * hands over all that had finished, and then throws the failure, if there was one.
 */
export async function inOrder<Result>({
  count,
  concurrency,
  signal: outer,
  run,
  take,
}: Batch<Result>): Promise<void> {
  const failure = new AbortController();
  const signal = AbortSignal.any([outer, failure.signal]);
  setMaxListeners(0, signal);
  const finished = new Map<number, Result>();
  let started = 0;
  let taken = 0;

  function handOver(index: number): void {
    const result = finished.get(index) as Result;
    finished.delete(index);
    take(result);
  }

  async function work(): Promise<void> {
    try {
      while (started < count && !signal.aborted) {
        const index = started++;
        finished.set(index, await run(index, signal));
        while (finished.has(taken)) handOver(taken++);
      }
    } catch (error) {
      if (!signal.aborted) failure.abort(error);
    }
  }

  await Promise.all(Array.from({ length: Math.min(concurrency, count) }, work));
  for (const index of [...finished.keys()].sort((a, b) => a - b)) handOver(index);
  failure.signal.throwIfAborted();
}
