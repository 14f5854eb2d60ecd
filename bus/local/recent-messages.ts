import type { StoredMessage } from "../bus.ts";

const KEPT = 32;
const LARGEST_BYTES = 64 * 1024;

/**
 * A cache of the newest messages to an agent that has an owner. An owner that keeps up need not read them back from
 * the store.
 */
export class RecentMessages {
  /** The `seq` of the agent's newest message. */
  newest = 0;
  #messages: StoredMessage[] = [];
  /** Every message after this `seq` is in the cache, unless the owner has yet to be notified of it. */
  #since = Number.POSITIVE_INFINITY;

  /** Call it for each message, in order, once that is stored. */
  add(message: StoredMessage): void {
    this.newest = message.seq;
    this.#messages.push(message);
    if (this.#messages.length > KEPT || message.body.length > LARGEST_BYTES) this.#forget(message.seq);
  }

  /** Starts the cache. `newest` is the `seq` of the store's newest message, read after this object was made. */
  start(newest: number): void {
    this.newest = Math.max(this.newest, newest);
    this.#forget(newest);
  }

  /**
   * Removes and returns all the messages after `seq`. Returns nothing if the cache may lack some, and the store must
   * be read.
   */
  take(seq: number): StoredMessage[] | undefined {
    if (seq < this.#since) return undefined;
    const messages = this.#messages.filter((message) => message.seq > seq);
    this.#forget(messages.at(-1)?.seq ?? seq);
    return messages;
  }

  #forget(through: number): void {
    this.#since = Number.isFinite(this.#since) ? Math.max(this.#since, through) : through;
    this.#messages = this.#messages.filter(({ seq }) => seq > through);
  }
}
