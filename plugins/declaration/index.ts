import { z } from "zod";
import type { AgentDefinition, Plugin, PluginAgent } from "../../actors/index.ts";
import { Versions } from "./versions.ts";

const RETRY_MS = 60_000;
const SLOW_RETRY_MS = 3_600_000;
/** Longer than any deploy. After that, old and new workers are running side by side on purpose. */
const RETRIES = 120;

const declaredSchema = z.object({
  /** The newest version of its kind's declaration that the agent has heard of. */
  edition: z.int(),
  /** The version that it has applied, if that is an older one. */
  followed: z.int().optional(),
  retries: z.int(),
});
type Declared = z.infer<typeof declaredSchema>;

/** Each bus counts its own versions. So an imported agent's record starts again, and is due at once. */
export const UNDECLARED = { data: { edition: 0, retries: RETRIES } satisfies Declared, when: 0 };

const followSchema = z.object({ edition: z.int() });

/**
 * A kind's schedules, heartbeat, address and expiry are its declaration. This decides when a worker may apply its own to
 * an agent, so that an old worker never undoes what a new one has declared.
 */
export class Declaration {
  readonly #appliers: ((agent: PluginAgent<unknown>) => void)[] = [];
  #versions: Pick<Versions, "own" | "latest"> = { own: 0, latest: 0 };
  readonly plugin: Plugin<Declared>;

  constructor(definition: AgentDefinition) {
    const on: Partial<Record<"created" | "loaded", (event: unknown, agent: PluginAgent<Declared>) => void>> =
      {};
    this.plugin = {
      name: "declaration",
      schema: declaredSchema,
      on,
      start: (host) => {
        const versions = new Versions(definition, host, () => {
          // Until the kind has had a declaration, its agents have nothing to apply.
          on.created = on.loaded = (_, agent) => this.#apply(agent);
          // One that is being created is on no list yet, and so gets no command.
          for (const agent of host.activeAgents(this.plugin)) this.#apply(agent);
        });
        this.#versions = versions;
        return versions.join();
      },
      commands: { follow: (body, agent) => this.#apply(agent, followSchema.parse(body).edition) },
      // It wakes the agent until a worker with the newest version has it.
      alarm: ({ data }, agent) => {
        if (this.#versions.own >= data.edition) {
          this.#apply(agent);
          return { next: "keep" };
        }
        const next = agent.now() + (data.retries > 0 ? RETRY_MS : SLOW_RETRY_MS);
        return { next, data: { ...data, retries: Math.max(data.retries - 1, 0) } };
      },
    };
  }

  /** `apply` brings an agent's records up to date with this worker's definition. */
  onApply(apply: (agent: PluginAgent<unknown>) => void): void {
    this.#appliers.push(apply);
  }

  /** Whether the agent has applied a newer definition than this worker has. */
  isOutdated(agent: PluginAgent<unknown>): boolean {
    const data = agent.for(this.plugin).records.get("declaration")?.data;
    return data !== undefined && (data.followed ?? data.edition) > this.#versions.own;
  }

  /** `announced` is a version that the agent is told of. */
  #apply(agent: PluginAgent<Declared>, announced = 0): void {
    if (agent.stage !== "active") return;
    const { own, latest } = this.#versions;
    const { edition: heard = 0, followed: before = heard } = agent.records.get("declaration")?.data ?? {};
    const edition = Math.max(heard, announced, latest);
    const followed = Math.max(before, own);
    if (edition > heard || followed > before) {
      const isBehind = followed < edition;
      const data = { edition, retries: RETRIES, ...(isBehind && { followed }) };
      agent.records.delete("declaration");
      agent.records.put({ id: "declaration", data, at: isBehind ? agent.now() : undefined });
    }
    if (followed <= own) for (const apply of this.#appliers) apply(agent);
  }
}

/**
 * Makes a plugin's declared records the wanted ones. A record that has not changed keeps its time.
 * `comparisonKey` is what a definition says of a record, or nothing for one that does not come from a definition.
 */
export function reconcileRecords<Data>(
  { records }: PluginAgent<Data>,
  wanted: readonly { id: string; data: Data; firstRun(): number | undefined }[],
  comparisonKey: (data: Data) => unknown,
): void {
  const known = records.list().filter(({ data }) => comparisonKey(data));
  for (const { id } of known) if (!wanted.some((each) => each.id === id)) records.delete(id);
  for (const { id, data, firstRun } of wanted) {
    const old = known.find((each) => each.id === id);
    if (old && JSON.stringify(comparisonKey(old.data)) === JSON.stringify(comparisonKey(data))) continue;
    const at = firstRun();
    records.delete(id);
    if (at !== undefined) records.put({ id, data, at });
  }
}
