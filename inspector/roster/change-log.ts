import { randomUUID } from "node:crypto";
import type { AgentKey } from "../../base/address.ts";

/** Changes within this time reach a tab as one. */
const GATHER_MS = 50;

/** A tab that is more changes behind than this starts afresh. */
const KEPT = 10_000;

/**
 * Which agents have changed. All tabs share it, and each asks for more when it has dealt with the last.
 * So nothing is buffered for any one tab, and a slow one costs nothing.
 */
export class ChangeLog {
  /** Tells its cursors from those of an earlier log. */
  readonly #epoch = randomUUID();
  readonly #pending = new Set<AgentKey | undefined>();
  readonly #waiters = new Set<() => void>();
  #log: (AgentKey | undefined)[] = [];
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;

  get cursor(): string {
    return `${this.#epoch}:${this.#dropped + this.#log.length}`;
  }

  /** Without an agent, it is the state of the bus that has changed. */
  touch(agent?: AgentKey): void {
    this.#pending.add(agent);
    this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const agent of this.#pending) this.#log.push(agent);
    this.#pending.clear();
    this.#dropped += this.#log.splice(0, Math.max(this.#log.length - KEPT, 0)).length;
    for (const wake of this.#waiters) wake();
  }

  /** The agents that have changed; or how many changes were missed, which is 0 if the cursor is not ours. */
  since(cursor: string | undefined): { changed: Set<AgentKey> } | { missed: number } {
    const [epoch, count] = cursor?.split(":") ?? [];
    const start = Number(count) - this.#dropped;
    if (epoch !== this.#epoch || !Number.isInteger(start) || start > this.#log.length) return { missed: 0 };
    if (start < 0) return { missed: this.#log.length - start };
    return { changed: new Set(this.#log.slice(start).filter((agent) => agent !== undefined)) };
  }

  /** Resolves at the next change, after `ms`, or when the signal aborts. */
  next(ms: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(wake);
        signal.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, signal.aborted ? 0 : ms);
      this.#waiters.add(wake);
      signal.addEventListener("abort", wake);
    });
  }
}
