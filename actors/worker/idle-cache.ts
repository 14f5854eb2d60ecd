/** How many agents at rest a worker keeps in memory. */
const MAX_IDLE_AGENTS = 500;

interface IdleAgent {
  /** Leaves memory now, unless it has work again. */
  unload(): void;
}

/** The agents that rest in memory. Without a bound, a burst would hold every agent that it touched for `idleMs`. */
export class IdleCache {
  readonly #agents = new Set<IdleAgent>();

  /** When it is full, the one that has rested longest is unloaded. */
  add(agent: IdleAgent): void {
    this.#agents.delete(agent);
    this.#agents.add(agent);
    const [oldest] = this.#agents;
    if (!oldest || this.#agents.size <= MAX_IDLE_AGENTS) return;
    this.#agents.delete(oldest);
    oldest.unload();
  }

  remove(agent: IdleAgent): void {
    this.#agents.delete(agent);
  }
}
