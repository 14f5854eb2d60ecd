import type { Clock } from "../../base/clock.ts";

/** Calls `tick` each time that `ms` have passed. Returns a function that stops it. */
export function every(clock: Clock, ms: number, tick: () => void): () => void {
  const arm = (): (() => void) =>
    clock.after(ms, () => {
      cancel = arm();
      tick();
    });
  let cancel = arm();
  return () => cancel();
}
