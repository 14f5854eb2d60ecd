import { createHash } from "node:crypto";
import type { Json } from "../base/json.ts";
import {
  type Budget,
  checkBudget,
  nothingSpent,
  renew,
  type Spent,
  spend,
  spentSchema,
} from "../machines/budget.ts";
import type { BusConnection, Host } from "./bus.ts";

const GROUP = "budgets";

/** One tenant's tokens on their way to the bus. */
interface Charges {
  tokens: number;
  writing: Promise<void> | undefined;
}

const spentIn = (value: Json | undefined): Spent => spentSchema.safeParse(value).data ?? nothingSpent();

/** What each tenant has spent, as one shared value. A worker makes one write at a time for it, with all its charges. */
export class TenantBudgets {
  readonly #bus: BusConnection;
  readonly #host: Host;
  readonly #charges = new Map<string, Charges>();

  constructor(bus: BusConnection, host: Host) {
    this.#bus = bus;
    this.#host = host;
  }

  /** Throws if the budget is spent. Otherwise it resolves with a function that charges it. */
  async check(tenant: string, budget: Budget): Promise<(tokens: number) => void> {
    const { perMs } = budget;
    // A changed limit keeps the count. Another period cannot.
    const key = createHash("sha256")
      .update(JSON.stringify([tenant, perMs]))
      .digest("hex");
    await this.#charges.get(key)?.writing;
    const spent = spentIn(await this.#bus.shared.get(GROUP, key));
    renew(spent, perMs, this.#host.clock.now());
    spend(spent, this.#charges.get(key)?.tokens ?? 0);
    checkBudget(spent, budget, this.#host.clock.now());
    return (tokens) => {
      const charges = this.#charges.get(key) ?? { tokens: 0, writing: undefined };
      this.#charges.set(key, charges);
      charges.tokens += tokens;
      charges.writing ??= this.#write(key, charges, perMs);
    };
  }

  async settled(): Promise<void> {
    for (let writes = this.#writes(); writes.length > 0; writes = this.#writes()) await Promise.all(writes);
  }

  #writes(): Promise<void>[] {
    return [...this.#charges.values()].flatMap(({ writing }) => writing ?? []);
  }

  async #write(key: string, charges: Charges, perMs: number | undefined): Promise<void> {
    const { tokens } = charges;
    charges.tokens = 0;
    try {
      await this.#bus.updateShared(GROUP, key, (value) => {
        const spent = spentIn(value);
        renew(spent, perMs, this.#host.clock.now());
        spend(spent, tokens);
        return spent;
      });
      charges.writing = charges.tokens > 0 ? this.#write(key, charges, perMs) : undefined;
      if (!charges.writing) this.#charges.delete(key);
    } catch (error) {
      // This worker still counts them, and they go with its next charge.
      charges.tokens += tokens;
      charges.writing = undefined;
      this.#host.report(error);
    }
  }
}
