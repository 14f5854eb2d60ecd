import type { Clock } from "../base/clock.ts";

/** A clock that stands still until it is moved. */
export interface ManualClock extends Clock {
  /** Moves time on, firing the timers that fall due in order, and letting promises run after each. */
  advance(ms: number): Promise<void>;
  /** Moves time to the soonest timer, and fires that one alone. It does nothing if none is set. */
  next(): void;
  /** Milliseconds until each timer that is set, soonest first. */
  pending(): number[];
}

/**
 * A clock for tests: pass it to `createRuntime({ clock })`.
 *
 * @example
 * const clock = manualClock();
 * await clock.advance(60_000); // a minute passes at once
 */
export function manualClock(start: number = Date.UTC(2030, 0, 1)): ManualClock {
  let now = start;
  const timers = new Set<{ due: number; callback: () => void }>();
  const inOrder = () => [...timers].sort((a, b) => a.due - b.due);
  function next(): void {
    const [timer] = inOrder();
    if (!timer) return;
    timers.delete(timer);
    now = Math.max(now, timer.due);
    timer.callback();
  }
  return {
    next,
    steady: true,
    now: () => now,
    pending: () => inOrder().map(({ due }) => due - now),
    after(ms, callback) {
      const timer = { due: now + Math.max(ms, 0), callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    async advance(ms) {
      const end = now + ms;
      while ([...timers].some(({ due }) => due <= end)) {
        next();
        await new Promise(setImmediate);
      }
      now = Math.max(now, end);
    },
  };
}
