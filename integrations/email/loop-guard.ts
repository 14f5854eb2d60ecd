export const MAILS_PER_DAY = 10;
const DAY_MS = 86_400_000;

/**
 * Counts the mail from one agent to another. Headers cannot show a loop, since a tool need not thread its
 * replies. Every worker reads every mail, so each can count by itself, and no address outlives its agent on the bus.
 */
export class LoopGuard {
  /** By when each count began, oldest first. */
  readonly #pairs = new Map<string, { since: number; ids: Set<string> }>();

  /** A mail that is read again counts once. */
  allows({ id, from, to }: { id: string; from: string; to: string }, now: number): boolean {
    for (const [pair, { since }] of this.#pairs) {
      if (now - since < DAY_MS) break;
      this.#pairs.delete(pair);
    }
    const pair = `${from} ${to}`;
    const count = this.#pairs.get(pair) ?? { since: now, ids: new Set() };
    this.#pairs.set(pair, count);
    if (count.ids.size < MAILS_PER_DAY) count.ids.add(id);
    return count.ids.has(id);
  }
}
