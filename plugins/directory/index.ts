// How a channel finds agents that it was not told of. The agent's own record is the truth, and the bus has a
// copy. That may be behind, so the agent checks each event that comes by way of it.

import { z } from "zod";
import type { Plugin, PluginAgent, PluginHost } from "../../actors/index.ts";
import type { AgentKey } from "../../base/address.ts";
import { keyOf } from "../../base/address.ts";
import type { Json } from "../../base/json.ts";

const RETRY_MS = 60_000;

interface Options<Data> {
  /** The name of its plugin. */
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

/** Each entry is a record of its agent's, so it outlives a crash, and ends when the agent is deleted. */
export class Directory<Data> {
  /** Spread it into the plugin that owns the entries. */
  readonly plugin: Plugin<Data>;
  readonly #options: Options<Data>;

  constructor(options: Options<Data>) {
    const { name, schema, keyOf: keyIn } = options;
    this.#options = options;
    this.plugin = {
      name,
      schema,
      alarm: async ({ data }, { shared, address }) => {
        await this.#copy(shared, keyOf(address), data);
        return { next: "keep" };
      },
      afterFailure: (_, agent) => agent.now() + RETRY_MS,
      cleanup: ({ data }, { shared, address }) =>
        shared.set(this.#groupOf(keyIn(data)), keyOf(address), undefined),
    };
  }

  /** By the agent's own records. */
  entriesOf(agent: PluginAgent<unknown>): Data[] {
    return agent
      .for(this.plugin)
      .records.list()
      .map(({ data }) => data);
  }

  /** It replaces an entry with the same key. */
  add(agent: PluginAgent<unknown>, data: Data): void {
    const { records } = agent.for(this.plugin);
    // The delete ends a write of the old entry that is under way.
    records.delete(this.#idOf(data));
    records.put({ id: this.#idOf(data), data, at: agent.now() });
  }

  /** It clears the bus's copy even if the agent has no such entry. */
  remove(agent: PluginAgent<unknown>, data: Data): void {
    const { records } = agent.for(this.plugin);
    records.put({ id: this.#idOf(data), data });
    records.delete(this.#idOf(data));
  }

  /** Resolves once the bus has the agent's entries, or has failed to take them. */
  copied(agent: PluginAgent<unknown>): Promise<void> {
    const { records } = agent.for(this.plugin);
    return agent.until(() => records.list().every(({ at }) => at === undefined || at > agent.now()));
  }

  /** By the bus's copy. */
  async find(shared: PluginHost["shared"], key: string): Promise<z.output<typeof entrySchema>[]> {
    return (await shared.values(this.#groupOf(key))).map((value) => entrySchema.parse(value));
  }

  /** Gives the bus its copy of an imported agent's record. */
  async restore(shared: PluginHost["shared"], agent: AgentKey, stored: Json): Promise<void> {
    const { data } = this.#options.schema.safeParse(stored);
    if (data !== undefined) await this.#copy(shared, agent, data);
  }

  #copy(shared: PluginHost["shared"], agent: AgentKey, data: Data): Promise<void> {
    const { keyOf: keyIn, detailsOf } = this.#options;
    return shared.set(this.#groupOf(keyIn(data)), agent, { agent, ...detailsOf?.(data) });
  }

  #groupOf(key: string): string {
    return `${this.#options.group} ${key}`;
  }

  #idOf(data: Data): string {
    return `${this.#options.name}:${this.#options.keyOf(data)}`;
  }
}
