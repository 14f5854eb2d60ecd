/** How many agents at rest a worker keeps in memory. */
const MAX_IDLE_AGENTS = 500;

interface IdleAgent {
  /** Leaves memory now, unless it has work again. */
  unload(): void;
}

/** The agents that rest in memory. Without a bound, a burst would hold every agent that it touched for `idleMs`. */
export class IdleCache {
  readonly #guests = new Set<IdleAgent>();

  /** When it is full, the one that has rested longest gives way. */
  enter(guest: IdleAgent): void {
    this.#guests.delete(guest);
    this.#guests.add(guest);
    const [oldest] = this.#guests;
    if (!oldest || this.#guests.size <= MAX_IDLE_AGENTS) return;
    this.#guests.delete(oldest);
    oldest.unload();
  }

  leave(guest: IdleAgent): void {
    this.#guests.delete(guest);
  }
}
