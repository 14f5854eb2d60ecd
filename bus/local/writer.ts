import { messageOf, SafepointError } from "../../base/error.ts";
import type { Host } from "../bus.ts";
import type { HealthReason } from "../health.ts";
import type { Database, Operation, WriteOptions } from "./database.ts";

const RETRY_MS = 500;
/** A disk that takes this long over one write counts as hung. */
const HUNG_MS = 5000;

export interface Write {
  /** The writes of one owner are committed in order. One that waits does not hold up other owners. */
  owner: string;
  /** Called for each attempt, in the order in which writes land. */
  operations(): readonly Operation[];
  sync: boolean;
  /** If the database refuses the write, it is tried again until it lands. Otherwise it rejects. */
  waits: boolean;
  useReserve(): boolean;
  /** Called as soon as an attempt has landed. */
  onLanded?(): void;
  /**
   * Called when an attempt has failed. It may have been committed anyway, so the next write removes the keys that
   * this returns.
   */
  onFailed?(): readonly string[];
}

type Pending = { write: Write; resolve(): void; reject(error: unknown): void };

/**
 * Writes to a database in order, and retries through its faults. It reports each fault to the host once, and its end
 * once.
 */
export class Writer {
  readonly #db: Database;
  readonly #host: Host;
  #batch: Pending[] | undefined;
  #last: Promise<void> = Promise.resolve();
  readonly #waiting = new Map<string, Pending[]>();
  /** Purges that wait for the next retry. */
  readonly #purges: (() => void)[] = [];
  /** Keys that failed writes may have left. */
  readonly #leftovers = new Set<string>();
  #fault: SafepointError | undefined;
  /** When the write that is under way began, on `performance.now()`. */
  #sendingSince: number | undefined;
  #mustRecover = false;
  #cancelRetry: (() => void) | undefined;
  #closed = false;

  constructor(db: Database, host: Host) {
    this.#db = db;
    this.#host = host;
  }

  /** A fault has been reported, and its end has not. */
  get failing(): boolean {
    return this.#fault !== undefined;
  }

  problems(): HealthReason[] {
    if (this.#fault) {
      const { message } = this.#fault;
      return [{ code: /ENOSPC|EDQUOT|no space|is full/i.test(message) ? "bus_full" : "bus_failed", message }];
    }
    if (performance.now() - (this.#sendingSince ?? Number.POSITIVE_INFINITY) < HUNG_MS) return [];
    return [{ code: "bus_failed", message: `A write has taken over ${HUNG_MS / 1000} s. Check the disk.` }];
  }

  /** Writes that come while one is under way share the next batch, and its one sync to disk. */
  write(write: Write): Promise<void> {
    if (this.#closed) return Promise.reject(new SafepointError("closed", "The bus has been closed."));
    if (!this.#batch) {
      const batch: Pending[] = [];
      this.#batch = batch;
      this.#last = this.#last.then(() => {
        this.#batch = undefined;
        return this.#land(batch);
      });
    }
    return new Promise((resolve, reject) => this.#batch?.push({ write, resolve, reject }));
  }

  /** Takes what has been removed out of the files. It waits through a fault, as a write does. */
  async purge(): Promise<void> {
    for (;;) {
      try {
        return await this.#db.purge();
      } catch (cause) {
        const error = this.#fail(cause);
        if (this.#closed) throw error;
        await new Promise<void>((resolve) => this.#purges.push(resolve));
      }
    }
  }

  /** Resolves once every write so far has been tried, and those of `owner` have ended. */
  async settled(owner?: string): Promise<void> {
    await this.#last;
    if (owner === undefined || !this.#fault || this.#closed) return;
    await this.write({ owner, operations: () => [], sync: false, waits: true, useReserve: () => false });
  }

  /** Gives the writes that wait one more attempt, and rejects those that still fail. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#cancelRetry?.();
    await this.#last;
    if (this.#fault) await this.#retry();
    for (const { reject } of [...this.#waiting.values()].flat()) reject(this.#fault);
  }

  async #land(batch: Pending[]): Promise<void> {
    const ready = this.#waiting.size > 0 ? batch.filter((each) => !this.#queueBehind(each)) : batch;
    try {
      await this.#commit(ready.map(({ write }) => write));
      for (const { resolve } of ready) resolve();
    } catch (cause) {
      const [only] = ready;
      if (only && ready.length === 1) this.#refuse(only, cause);
      // One write that is too large for the room that is left must not fail the others.
      else for (const each of ready) await this.#land([each]);
    }
  }

  #queueBehind(pending: Pending): boolean {
    const earlier = pending.write.waits ? this.#waiting.get(pending.write.owner) : undefined;
    earlier?.push(pending);
    return earlier !== undefined;
  }

  async #commit(writes: Write[]): Promise<void> {
    const operations = writes.flatMap((write) => write.operations());
    if (operations.length === 0) return;
    this.#sendingSince = performance.now();
    try {
      await this.#send(operations, {
        sync: writes.some(({ sync }) => sync),
        useReserve: writes.every((write) => write.useReserve()),
      });
    } catch (error) {
      for (const write of writes) for (const key of write.onFailed?.() ?? []) this.#leftovers.add(key);
      throw error;
    } finally {
      this.#sendingSince = undefined;
    }
    for (const write of writes) write.onLanded?.();
  }

  async #send(operations: readonly Operation[], options: WriteOptions): Promise<void> {
    // Recover first: a write that is appended behind the remains of a failed one could be lost with them.
    if (this.#mustRecover) await this.#db.recover();
    this.#mustRecover = true;
    const removals = this.#leftovers.size > 0 && [...this.#leftovers].map((key) => ({ key }));
    await this.#db.write(removals ? [...removals, ...operations] : operations, options);
    if (removals) this.#leftovers.clear();
    this.#mustRecover = false;
  }

  #refuse(pending: Pending, cause: unknown): void {
    const error = this.#fail(cause);
    if (pending.write.waits) this.#waiting.set(pending.write.owner, [pending]);
    else pending.reject(error);
  }

  #fail(cause: unknown): SafepointError {
    const remedy = "Make room on its disk, or delete() agents. Agents wait, and go on by themselves.";
    const problem = `The store cannot write: ${messageOf(cause)}. ${remedy}`;
    const hasRemedy = cause instanceof SafepointError && cause.code !== "bus_failed";
    const error = hasRemedy ? cause : new SafepointError("bus_failed", problem, { cause });
    if (!this.#fault) {
      this.#fault = error;
      this.#retryLater();
      this.#host.report(error);
    }
    return error;
  }

  #retryLater(): void {
    if (this.#closed) return;
    this.#cancelRetry = this.#host.clock.after(RETRY_MS, () => {
      this.#last = this.#last.then(() => this.#retry());
    });
  }

  async #retry(): Promise<void> {
    const hasRoom = await this.#db.recover().catch(() => false);
    const waiting = [...this.#waiting.values()].flat();
    this.#waiting.clear();
    await this.#land(waiting);
    if (this.#leftovers.size > 0) await this.#send([], { sync: true, useReserve: true }).catch(() => {});
    const purges = this.#purges.splice(0);
    for (const resume of purges) resume();
    if (!hasRoom || this.#waiting.size + this.#leftovers.size + purges.length > 0) return this.#retryLater();
    this.#fault = undefined;
    this.#host.inform?.("The store can write again.");
  }
}
