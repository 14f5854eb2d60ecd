import { type Address, addressOf, familyOf } from "../../base/address.ts";
import { KeyedQueue } from "../../base/keyed-queue.ts";
import { Arrival, type ArrivalOptions } from "./arrival.ts";
import { summaryOf } from "./problems.ts";
import { badExport } from "./records.ts";
import { type Staged, stagedTrees } from "./staging.ts";
import { standingOf } from "./standing.ts";

const TREES_AT_ONCE = 16;

/** What `import` has done. Sub-agents are counted too. */
export interface ImportSummary {
  imported: Address[];
  /** The bus already has these, perhaps further on. They were not touched. */
  skipped: Address[];
}

/** What became of one tree. With a conflict, none of it was imported. */
type Outcome = ImportSummary & { conflicts: string[] };

/** Imports for one runtime. */
export class Importer {
  readonly #options: ArrivalOptions;
  /** Trees that may share an agent take turns, or they would fence each other. */
  readonly #turns = new KeyedQueue();

  constructor(options: ArrivalOptions) {
    this.#options = options;
  }

  readonly run = async (records: Iterable<unknown> | AsyncIterable<unknown>): Promise<ImportSummary> => {
    if (
      typeof records !== "object" ||
      !(Symbol.iterator in Object(records) || Symbol.asyncIterator in Object(records))
    )
      throw badExport("Bad request. Expected an iterable of an export's records, or of its lines.");
    const trees: Promise<Outcome>[] = [];
    try {
      for await (const { tree, spool } of stagedTrees(records)) {
        const family = tree[0] ? familyOf(tree[0].agent) : "";
        const outcome = this.#turns.run(family, () => this.#importTree(tree)).finally(() => spool.close());
        outcome.catch(() => {});
        trees.push(outcome);
        await trees.at(-TREES_AT_ONCE);
      }
    } finally {
      await Promise.allSettled(trees);
    }
    return summarise(await Promise.all(trees));
  };

  async #importTree(tree: readonly Staged[]): Promise<Outcome> {
    const wanted = new Set<Staged>();
    const outcome: Outcome = { imported: [], skipped: [], conflicts: [] };
    for (const staged of tree) {
      const standing = await standingOf(this.#options.holder.bus, staged);
      // The root is stored last, so its descendants have been too. One that is missing has been deleted since.
      if (standing.is === "present" && staged === tree[0]) break;
      if (standing.is === "taken") outcome.conflicts.push(standing.problem);
      if (standing.is === "free") wanted.add(staged);
    }
    if (outcome.conflicts.length > 0) return outcome;
    await this.#write([...wanted]);
    for (const staged of tree)
      outcome[wanted.has(staged) ? "imported" : "skipped"].push(addressOf(staged.agent));
    return outcome;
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

function summarise(outcomes: readonly Outcome[]): ImportSummary {
  const imported = outcomes.flatMap((each) => each.imported);
  const conflicts = outcomes.flatMap((each) => each.conflicts);
  if (conflicts.length === 0) return { imported, skipped: outcomes.flatMap((each) => each.skipped) };
  throw badExport(
    `${summaryOf(conflicts)} Their trees were left out, and ${imported.length} other agents were imported.`,
  );
}
