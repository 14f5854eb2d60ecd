import { z } from "zod";
import { functionSchema } from "./validation.ts";

/** The runtime's only source of time. Tests inject one that they move by hand. */
export interface Clock {
  /** Milliseconds since the Unix epoch. */
  now(): number;
  /**
   * Calls `callback` once, after `ms`, and never synchronously. Returns a function that cancels it. Like
   * `setTimeout`, it need not count the time that the machine sleeps, nor heed a change to `now()`.
   */
  after(ms: number, callback: () => void): () => void;
  /** Set it if `after` always keeps step with `now()`, as in a test. A long wait is then not cut into short ones. */
  readonly steady?: boolean;
}

/** How late a sleep, or a clock that is set forward, can make `callAt`. */
const LOOK_EVERY_MS = 10_000;

/** Calls `callback` once `now()` has reached `time`, and never synchronously. Returns a function that cancels it. */
export function callAt(clock: Clock, time: number, callback: () => void): () => void {
  const wait = (): (() => void) =>
    clock.after(Math.min(time - clock.now(), clock.steady ? Number.POSITIVE_INFINITY : LOOK_EVERY_MS), () => {
      if (clock.now() >= time) callback();
      else cancel = wait();
    });
  let cancel = wait();
  return () => cancel();
}

/** `setTimeout` fires at once when asked to wait longer than this. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer =
        left > LONGEST_TIMEOUT
          ? setTimeout(arm, LONGEST_TIMEOUT, left - LONGEST_TIMEOUT)
          : setTimeout(callback, Math.max(left, 0));
    };
    arm(ms);
    return () => clearTimeout(timer);
  },
};

/** `toISOString` is slow, and each output needs a time, so the part up to the second is kept. */
let lastSecond = { start: Number.NaN, text: "" };

export function isoTime(ms: number): string {
  const start = Math.floor(ms / 1000) * 1000;
  if (start !== lastSecond.start) lastSecond = { start, text: new Date(start).toISOString().slice(0, -4) };
  return `${lastSecond.text}${String(Math.floor(ms - start)).padStart(3, "0")}Z`;
}

/** Waits on `clock`, and rejects with the signal's reason as soon as it aborts. */
export function sleep(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => {
      cancel();
      reject(signal.reason);
    };
    const cancel = clock.after(ms, () => {
      signal.removeEventListener("abort", abort);
      resolve();
    });
    signal.addEventListener("abort", abort, { once: true });
  });
}

/** Waits for `work`, and calls `onDeadline` if that takes over `ms`. The wait goes on: `onDeadline` should end the work. */
export function withDeadline<Result>(
  work: Promise<Result>,
  { ms, onDeadline, clock = systemClock }: { ms: number; onDeadline(): void; clock?: Clock },
): Promise<Result> {
  return work.finally(clock.after(ms, onDeadline));
}

/** Whether the work ends in time. In real time, whatever the agents' clock is: a shutdown must end even if that stands still. */
export function within(ms: number, work: Promise<unknown>): Promise<boolean> {
  if (ms === 0) return Promise.resolve(false);
  return new Promise((resolve, reject) => {
    withDeadline(work, { ms, onDeadline: () => resolve(false) }).then(() => resolve(true), reject);
  });
}

export const clockSchema = z.object({ now: functionSchema, after: functionSchema });
