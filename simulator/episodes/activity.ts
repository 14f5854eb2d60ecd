import { AsyncLocalStorage, createHook } from "node:async_hooks";

const current = new AsyncLocalStorage<Set<NodeJS.Immediate>>();

const hook = createHook({
  init(_id, type, _trigger, resource) {
    if (type === "Immediate") current.getStore()?.add(resource as NodeJS.Immediate);
  },
});

let open = 0;

/**
 * Knows when one episode has nothing left to do at this instant. On a memory bus and a manual clock, a runtime
 * can only wait for promises and for `setImmediate`. Promises drain before any immediate runs, so it is at rest
 * exactly when none of its own immediates is pending, whatever else the process is doing.
 */
export class Activity {
  readonly #immediates = new Set<NodeJS.Immediate>();

  constructor() {
    if (open++ === 0) hook.enable();
  }

  /** Runs `work`, and counts all that follows from it as this episode's. */
  track<Result>(work: () => Result): Result {
    return current.run(this.#immediates, work);
  }

  async settle(): Promise<void> {
    do {
      await new Promise(setImmediate);
      // An immediate loses its ref when it has run or is cleared.
      for (const each of this.#immediates) if (!each.hasRef()) this.#immediates.delete(each);
    } while (this.#immediates.size > 0);
  }

  /** Call it once. The hooks slow every promise in the process, so they go with the last episode. */
  close(): void {
    if (--open > 0) return;
    hook.disable();
    current.disable();
  }
}
