import type { BusConnection } from "../../bus/bus.ts";

const EVERY_MS = 2000;

/** Which kinds no worker serves. A worker that dies sends no news, so it asks the bus again and again. */
export class WorkerWatch {
  readonly #bus: BusConnection;
  readonly #onChange: (kind: string) => void;
  readonly #unserved = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(bus: BusConnection, onChange: (kind: string) => void) {
    this.#bus = bus;
    this.#onChange = onChange;
    void this.#look();
  }

  lacks(kind: string): boolean {
    return this.#unserved.has(kind);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  async #look(): Promise<void> {
    // The roster reports a bus that is out of reach. Meanwhile the last answers stand.
    const kinds = await this.#bus.kinds().catch(() => []);
    await Promise.allSettled(kinds.map((kind) => this.#check(kind)));
    if (!this.#stopped) this.#timer = setTimeout(() => this.#look(), EVERY_MS).unref();
  }

  async #check(kind: string): Promise<void> {
    const lacks = !(await this.#bus.isServed(kind));
    if (this.#stopped || lacks === this.lacks(kind)) return;
    this.#unserved[lacks ? "add" : "delete"](kind);
    this.#onChange(kind);
  }
}
