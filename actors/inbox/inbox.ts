import type { Lane } from "../../base/address.ts";
import type { Lease, StoredMessage } from "../../bus/bus.ts";

/** An interrupt that is still unread after this many messages overtakes the rest. */
const OVERTAKE_AFTER = 32;

/** Others get a turn after a page with a message of this size. */
const LARGE_BYTES = 32 * 1024;

/** An `unrouted` message is a user's, and the router has not seen it. */
export type Preview = "cancel" | "unrouted" | "none";

export interface Reader {
  hasRoom(): boolean;
  /** It can take nothing now, even to reach a cancel. */
  isPaused(): boolean;
  /** The agent is being deleted. All that is unread belongs to its next life, so no cancel there can be waited for. */
  isEnding(): boolean;
  /** Takes each message in order. After `pending` it is paused until it calls `resume`, and then gets that message again. */
  admit(message: StoredMessage): "pending" | undefined;
  /** Looks at a message ahead of its turn. If it is a cancel, this stops the work now. */
  preview(message: StoredMessage): Preview;
  /** So much is read at once. Then the journal catches up, so that no entry grows without end. */
  readonly stretchBytes: number;
  /** Resolves once all that it has taken is in the journal. */
  store(): Promise<void>;
  fail(error: unknown): void;
}

/**
 * Reads one agent's inbox in order, for as long as its queue has room. A backlog stays in the inbox,
 * but a cancel does not wait behind it: it takes effect when it is seen, and all before it is then read.
 */
export class Inbox {
  /** The last message admitted. */
  cursor = 0;
  readonly #lease: Lease;
  #reader: Reader | undefined;
  readonly #announced = { any: 0, interrupt: 0 };
  readonly #previewed = { any: 0, interrupt: 0 };
  /** The last cancel that overtook. */
  #through = 0;
  #unrouted = 0;
  /** What must be seen before the agent goes on, since a halt may be among it. */
  #inherited = 0;
  #readSinceInterrupt = 0;
  #unstoredBytes = 0;
  #lastPageWasLarge = false;
  /** The rest of a page that the reader could not take. Each wait for `admit` would otherwise read it again. */
  #unadmitted: StoredMessage[] = [];
  #waiters: { target: number; callback: () => void }[] = [];
  #reading = false;
  #wasEnding = false;

  constructor(lease: Lease) {
    this.#lease = lease;
  }

  start(reader: Reader, cursor: number): void {
    this.#reader = reader;
    this.cursor = cursor;
    this.resume();
  }

  /** The inbox counts as behind until all that is in it now has been seen. */
  readFirst(): void {
    this.#inherited = this.#announced.any;
  }

  stop(): void {
    this.#reader = undefined;
  }

  notify(seq: number, lane: Lane): void {
    if (seq > this.#announced.any) this.#announced.any = seq;
    if (lane === "interrupt" && seq > this.#announced.interrupt) this.#announced.interrupt = seq;
    this.resume();
  }

  get isEmpty(): boolean {
    return this.cursor >= this.#announced.any;
  }

  /** Whether the message at the cursor is read only because a cancel lies behind it. */
  get isOvertaken(): boolean {
    return this.cursor < this.#through;
  }

  /** Whether an unread message may make any new job pointless. */
  get isBehind(): boolean {
    return !this.#hasSeen(this.#inherited);
  }

  /** Calls back, never synchronously, once the inbox is not behind. */
  whenCurrent(callback: () => void): void {
    this.#when(this.#inherited, callback);
  }

  /** Resolves once every message that the bus has announced so far has been read or previewed. */
  caughtUp(): Promise<void> {
    const target = this.#announced.any;
    return new Promise((resolve) => (this.#hasSeen(target) ? resolve() : this.#when(target, resolve)));
  }

  /** If a user's message is stuck in the backlog, reads through to it, and returns true. */
  readToUnrouted(): boolean {
    if (this.#unrouted <= this.cursor) return false;
    this.#through = Math.max(this.#through, this.#unrouted);
    this.resume();
    return true;
  }

  /** Reads on, if there is anything to do. Call it when the queue has room again. */
  resume(): void {
    if (this.#reading || !this.#reader || (this.isEmpty && this.#waiters.length === 0)) return;
    this.#reading = true;
    const reader = this.#reader;
    queueMicrotask(() => this.#read(reader).catch((error: unknown) => reader.fail(error)));
  }

  #when(target: number, callback: () => void): void {
    this.#waiters.push({ target, callback });
    this.resume();
  }

  #hasSeen(target: number): boolean {
    const seen = Math.max(this.cursor, this.#previewed.any);
    if (seen < Math.min(target, this.#announced.any)) return false;
    return this.cursor >= Math.min(this.#through, this.#announced.any) || this.#reader?.isEnding() === true;
  }

  /** What was seen during a delete has had no effect, so the agent's next life looks at it again. */
  #followLife(reader: Reader): void {
    const isEnding = reader.isEnding();
    if (this.#wasEnding && !isEnding) {
      this.#through = this.#unrouted = this.#previewed.any = this.#previewed.interrupt = 0;
    }
    this.#wasEnding = isEnding;
  }

  async #read(reader: Reader): Promise<void> {
    const mayAdmit = (): boolean =>
      !reader.isPaused() && !reader.isEnding() && (this.cursor < this.#through || reader.hasRoom());
    const unseen = (lane: "any" | "interrupt"): boolean =>
      this.#announced[lane] > Math.max(this.cursor, this.#previewed[lane]);
    while (this.#reader) {
      this.#followLife(reader);
      this.#callWaiters();
      if (!unseen("interrupt")) this.#readSinceInterrupt = 0;
      if (unseen("interrupt") && (!mayAdmit() || this.#readSinceInterrupt >= OVERTAKE_AFTER)) {
        await this.#preview(reader, "interrupt");
      } else if (!this.isEmpty && mayAdmit()) {
        const page = this.#unadmitted.length > 0 ? this.#unadmitted : await this.#page("any", this.cursor);
        for (const message of page) {
          if (!this.#reader || !mayAdmit()) break;
          const before = this.cursor;
          this.cursor = message.seq;
          if (reader.admit(message) === "pending") {
            this.cursor = before;
            break;
          }
          this.#readSinceInterrupt++;
          this.#unstoredBytes += message.body.length;
          if (this.#unstoredBytes < reader.stretchBytes) continue;
          this.#unstoredBytes = 0;
          await reader.store();
        }
        this.#unadmitted = page.filter(({ seq }) => seq > this.cursor);
      } else if (unseen("any")) await this.#preview(reader, "any");
      else if (!this.#waiters.some(({ target }) => this.#hasSeen(target))) break;
    }
    this.#reading = false;
  }

  async #preview(reader: Reader, lane: "any" | "interrupt"): Promise<void> {
    for (const message of await this.#page(lane, Math.max(this.cursor, this.#previewed[lane]))) {
      const { seq } = message;
      const repeated = message.lane === "interrupt" && seq <= this.#previewed.interrupt;
      this.#previewed[lane] = seq;
      if (repeated || !this.#reader) continue;
      if (message.lane === "interrupt") this.#previewed.interrupt = seq;
      const urgency = reader.preview(message);
      if (urgency === "cancel") this.#through = Math.max(this.#through, seq);
      if (urgency === "unrouted") this.#unrouted = Math.max(this.#unrouted, seq);
    }
  }

  async #page(lane: "any" | "interrupt", after: number): Promise<StoredMessage[]> {
    // A store in memory answers on a microtask, so a long backlog would otherwise stall the whole process.
    if (this.#lastPageWasLarge) await new Promise(setImmediate);
    const announced = this.#announced[lane];
    const page = await this.#lease.read(after, lane === "any" ? undefined : lane);
    this.#lastPageWasLarge =
      page.length > OVERTAKE_AFTER || page.some(({ body }) => body.length > LARGE_BYTES);
    const newest = page.at(-1)?.seq;
    if (newest !== undefined) this.#announced.any = Math.max(this.#announced.any, newest);
    // The announced message is not there. If it ever is, the bus announces it again.
    else if (this.#announced[lane] === announced) this.#announced[lane] = after;
    return page;
  }

  #callWaiters(): void {
    for (const waiter of this.#waiters) {
      if (!this.#hasSeen(waiter.target)) continue;
      this.#waiters = this.#waiters.filter((other) => other !== waiter);
      waiter.callback();
    }
  }
}
