import type { Running } from "../isolation/isolation.ts";
import { pause, timeOnProcessor } from "../isolation/process-tree.ts";

/** What a sleeping process may spend on being suspended and resumed. */
const PAUSE_NS = 500_000;

/** A program that can write to the disk. */
export class Writer {
  /** When it was last seen to have run. One that has only slept has written nothing. */
  ranAt = performance.now();
  /** Why it was killed, if it was. */
  stopped: string | undefined;
  /** It only removes files, so it is never the one to stop. */
  readonly harmless: boolean;
  readonly #running: Running;
  #time = 0;
  #excusedNs = 0;
  #paused = false;
  #ended = false;

  constructor(running: Running, harmless: boolean) {
    this.harmless = harmless;
    this.#running = running;
  }

  pids(): number[] {
    return this.#ended ? [] : (this.#running.pids?.() ?? []);
  }

  /** Brings `ranAt` up to date. Where the back end cannot tell, it has always just run. */
  look(): void {
    if (this.#paused && !this.#ended) return;
    const time = timeOnProcessor(this.pids());
    if (!time || Math.abs(time - this.#time) > this.#excusedNs) this.ranAt = performance.now();
    this.#time = time;
    this.#excusedNs = 0;
  }

  /** Returns the function that lets it go on. */
  pause(): () => void {
    if (this.#paused) return () => {};
    this.#paused = true;
    const resume = pause(() => this.pids());
    return () => {
      this.#paused = false;
      this.#excusedNs += PAUSE_NS * this.pids().length;
      if (!this.stopped) resume();
    };
  }

  /** It gets no grace period, in which it would write on. */
  stop(reason: string): void {
    this.stopped ??= reason;
    this.#running.kill();
  }

  end(): void {
    this.#ended = true;
  }
}
