// How a channel finds agents that it was not told of. The agent's own record is the truth, and the bus has a
// copy. That may be behind, so the agent checks each event that comes by way of it.
import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import { type ChoreType, choreEnded, choresOf, dropChore, putChore } from "../../actors/plugin/records.ts";
import type { AgentKey } from "../../base/address.ts";
import type { Json } from "../../base/json.ts";
import type { BusConnection } from "../../bus/bus.ts";

const RETRY_MS = 60_000;

interface Options<Data> {
  /** The type of its chores. */
  name: string;
  schema: z.ZodType<Data>;
  /** What an entry is found by. An agent has one entry at most for each key. */
  keyOf(data: Data): string;
  /** Its groups in the bus's shared values start with this. */
  group: string;
  /** What the bus has of an entry, besides its agent. */
  detailsOf?(data: Data): Record<string, Json>;
}

const entrySchema = z.looseObject({ agent: z.string().transform((key) => key as AgentKey) });

/** Each entry is a chore of its agent's, so it outlives a crash, and ends when the agent is deleted. */
export class Directory<Data> {
  readonly chore: ChoreType<Data>;
  readonly #options: Options<Data>;

  constructor(options: Options<Data>) {
    const { name, schema, keyOf, detailsOf } = options;
    this.#options = options;
    this.chore = {
      name,
      schema,
      errorCode: "channel_failed",
      afterFailure: (agent) => agent.clock.now() + RETRY_MS,
      run: async ({ bus, key }, { data }) => {
        await bus.shared.set(this.#groupOf(keyOf(data)), key, { agent: key, ...detailsOf?.(data) });
        return { when: "never" };
      },
      end: ({ bus, key }, data) => bus.shared.set(this.#groupOf(keyOf(data)), key, undefined),
    };
  }

  /** By the agent's own record. */
  entriesOf(agent: Agent): Data[] {
    return choresOf(agent, this.chore).flatMap(({ data, ending }) => (ending ? [] : [data]));
  }

  /** It replaces an entry with the same key. */
  add(agent: Agent, data: Data): void {
    const id = this.#idOf(data);
    dropChore(agent, id);
    putChore(agent, this.chore, { id, when: "now", data });
  }

  /** It clears the bus's copy even if the agent has no such entry. */
  remove(agent: Agent, data: Data): void {
    putChore(agent, this.chore, { id: this.#idOf(data), when: "now", ending: true, data });
  }

  /** Resolves once the bus has the agent's changes, or has failed to take them. */
  copied(agent: Agent): Promise<void> | undefined {
    return choreEnded(agent, ({ type }) => type === this.chore.name);
  }

  /** By the bus's copy. */
  async find(bus: BusConnection, key: string): Promise<z.output<typeof entrySchema>[]> {
    return (await bus.shared.values(this.#groupOf(key))).map((value) => entrySchema.parse(value));
  }

  #groupOf(key: string): string {
    return `${this.#options.group} ${key}`;
  }

  #idOf(data: Data): string {
    return `${this.#options.name}:${this.#options.keyOf(data)}`;
  }
}
