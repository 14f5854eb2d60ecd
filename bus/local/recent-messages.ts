import type { StoredMessage } from "../bus.ts";

const KEPT = 32;
const LARGEST_BYTES = 64 * 1024;

/** The newest letters to an agent that has an owner, so that one which keeps up never reads them back from the store. */
export class RecentMessages {
  /** The `seq` of the agent's newest letter. */
  newest = 0;
  #letters: StoredMessage[] = [];
  /** Every letter after this one is here, or has yet to be rung for. */
  #since = Number.POSITIVE_INFINITY;

  /** It is called for each letter, once that is stored and in order. */
  add(letter: StoredMessage): void {
    this.newest = letter.seq;
    this.#letters.push(letter);
    if (this.#letters.length > KEPT || letter.body.length > LARGEST_BYTES) this.#forget(letter.seq);
  }

  /** Says which letter was the store's newest at some time since this was made. */
  start(newest: number): void {
    this.newest = Math.max(this.newest, newest);
    this.#forget(newest);
  }

  /** All the letters after `seq`, or nothing if the store must be asked. Each is given once. */
  take(seq: number): StoredMessage[] | undefined {
    if (seq < this.#since) return undefined;
    const letters = this.#letters.filter((letter) => letter.seq > seq);
    this.#forget(letters.at(-1)?.seq ?? seq);
    return letters;
  }

  #forget(through: number): void {
    this.#since = Number.isFinite(this.#since) ? Math.max(this.#since, through) : through;
    this.#letters = this.#letters.filter(({ seq }) => seq > through);
  }
}
