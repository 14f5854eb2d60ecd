// Nothing of a tree is written to the bus until all its records have come, and have been checked.

import { createHash, type Hash } from "node:crypto";
import { type AgentKey, addressOf, isWithin, keyOf } from "../../base/address.ts";
import type { Entry } from "../../machines/entry.ts";
import type { Portable } from "../../machines/journal/transfer.ts";
import type { Output } from "../../machines/output.ts";
import { type Body, badExport, readRecords } from "./records.ts";
import { type Kept, Spool } from "./spool.ts";

const PAGE_CHARS = 256 << 10;

interface Items {
  entry: Entry;
  output: Output;
  unread: Extract<Body, { type: "unread" }>;
  file: Extract<Body, { type: "file" }>;
}

/** One agent of an export, in a spool. */
export interface Staged {
  agent: AgentKey;
  /** Of all its records. It is the same in any export of an agent that has not changed. */
  digest: string;
  state: Kept<Portable>;
  pages: { [Type in keyof Items]: Kept<Items[Type][]>[] };
}

type Item = Extract<Body, { type: keyof Items }>;

const isItem = (body: Body): body is Item => ["entry", "output", "unread", "file"].includes(body.type);

class Stager {
  readonly #spool: Spool;
  readonly #staged: Omit<Staged, "digest">;
  readonly #hash: Hash = createHash("sha256");
  #page: { type: keyof Items; items: unknown[]; chars: number } | undefined;

  constructor(spool: Spool, start: Pick<Staged, "agent" | "state">, text: string) {
    this.#spool = spool;
    this.#staged = { ...start, pages: { entry: [], output: [], unread: [], file: [] } };
    this.#hash.update(text);
  }

  get agent(): AgentKey {
    return this.#staged.agent;
  }

  async add(body: Item, text: string): Promise<void> {
    this.#hash.update(text);
    if (this.#page && (this.#page.type !== body.type || this.#page.chars > PAGE_CHARS)) await this.#flush();
    this.#page ??= { type: body.type, items: [], chars: 0 };
    this.#page.items.push(body.type === "entry" ? body.entry : body.type === "output" ? body.output : body);
    this.#page.chars += text.length;
  }

  async finish(): Promise<Staged> {
    await this.#flush();
    return { ...this.#staged, digest: this.#hash.digest("hex").slice(0, 32) };
  }

  async #flush(): Promise<void> {
    const page = this.#page;
    this.#page = undefined;
    if (page) this.#staged.pages[page.type].push((await this.#spool.keep(page.items)) as Kept<never>);
  }
}

/**
 * Gives each tree once the record after it has been checked too, so an export of one agent is whole or has no effect.
 * The caller closes its spool.
 */
export async function* stagedTrees(
  records: Iterable<unknown> | AsyncIterable<unknown>,
): AsyncGenerator<{ tree: Staged[]; spool: Spool }> {
  let spool = new Spool();
  let tree: Staged[] = [];
  let deleted: AgentKey[] = [];
  let stager: Stager | undefined;
  let isWhole = false;
  try {
    for await (const { body, text } of readRecords(records)) {
      if (isWhole) {
        const whole = { tree, spool };
        [spool, tree, deleted, isWhole] = [new Spool(), [], [], false];
        yield whole;
      }
      if (stager && (body.type === "agent" || body.type === "tree")) {
        const staged = await stager.finish();
        if (!deleted.some((gone) => isWithin(addressOf(staged.agent), addressOf(gone)))) tree.push(staged);
        stager = undefined;
      }
      if (body.type === "agent")
        stager = new Stager(spool, { agent: keyOf(body.address), state: await spool.keep(body.agent) }, text);
      else if (body.type === "tree") isWhole = true;
      else if (stager && body.type === "deleted") deleted.push(stager.agent);
      else if (stager && isItem(body)) await stager.add(body, text);
      else if (stager || isItem(body))
        throw badExport(`A record of the type "${body.type}" is out of place.`);
    }
  } finally {
    await spool.close();
  }
}
