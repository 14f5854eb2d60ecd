import PQueue from "p-queue";
import { type Address, type AgentKey, addressOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { Arrival, type ArrivalOptions } from "./arrival.ts";
import { badExport } from "./records.ts";
import { type Staged, stagedTrees } from "./staging.ts";
import { standingOf } from "./standing.ts";

const NAMED_CONFLICTS = 10;

/** What `import` has done. Sub-agents are counted too. */
export interface ImportSummary {
  imported: Address[];
  /** The bus already has these, perhaps further on. They were not touched. */
  skipped: Address[];
}

/** Imports for one runtime. They write one tree at a time, so that two of the same export do not fence each other. */
export class Importer {
  readonly #options: ArrivalOptions;
  readonly #writes = new PQueue({ concurrency: 1 });

  constructor(options: ArrivalOptions) {
    this.#options = options;
  }

  readonly run = async (records: Iterable<unknown> | AsyncIterable<unknown>): Promise<ImportSummary> => {
    if (
      typeof records !== "object" ||
      !(Symbol.iterator in Object(records) || Symbol.asyncIterator in Object(records))
    )
      throw badExport("Bad request. Expected an iterable of an export's records, or of its lines.");
    const summary: ImportSummary = { imported: [], skipped: [] };
    const conflicts: string[] = [];
    for await (const tree of stagedTrees(records))
      await this.#writes.add(async () => conflicts.push(...(await this.#importTree(tree, summary))));
    if (conflicts.length === 0) return summary;
    const more = conflicts.length - NAMED_CONFLICTS;
    const rest = `Their trees were left out, and ${summary.imported.length} other agents were imported.`;
    const parts = [
      ...conflicts.slice(0, NAMED_CONFLICTS),
      ...(more > 0 ? [`So it is with ${more} more.`] : []),
    ];
    throw new SafepointError("invalid_request", [...parts, rest].join(" "));
  };

  /** Returns what stands in its way, if it has not been imported for that. */
  async #importTree(tree: readonly Staged[], summary: ImportSummary): Promise<string[]> {
    const wanted = new Map<AgentKey, Staged>();
    const conflicts: string[] = [];
    for (const staged of tree) {
      const standing = await standingOf(this.#options.holder.bus, staged);
      // The root is stored last, so its descendants have been too. One that is missing has been deleted since.
      if (standing.is === "present" && staged === tree[0]) break;
      if (standing.is === "taken") conflicts.push(standing.problem);
      if (standing.is === "free") wanted.set(staged.agent, staged);
    }
    if (conflicts.length > 0) return conflicts;
    await this.#write([...wanted.values()]);
    for (const { agent } of tree) summary[wanted.has(agent) ? "imported" : "skipped"].push(addressOf(agent));
    return [];
  }

  /** Each step is done for all before the next, so that no agent runs while another of its tree lacks its messages. */
  async #write(tree: readonly Staged[]): Promise<void> {
    const arrivals = tree.map((staged) => new Arrival(staged, this.#options));
    try {
      for (const arrival of arrivals) await arrival.reserve();
      for (const arrival of arrivals) await arrival.fill();
      for (const arrival of arrivals.toReversed()) await arrival.commit();
    } finally {
      for (const arrival of arrivals) arrival.release();
    }
  }
}
