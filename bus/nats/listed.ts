import type { AgentKey } from "../../base/address.ts";
import { listMarked, markOf } from "./blobs.ts";
import type { Streams } from "./streams.ts";

const KEPT_MS = 60_000;
/** With more new agents than this, it is quicker to list all again. */
const MOST_NEW = 200;

interface Listing {
  keys: AgentKey[];
  /** The stream's sequence up to which it has every mark. */
  through: number;
  expiry: NodeJS.Timeout;
}

/** JetStream lists a kind's names only all at once. So a listing is kept for the later pages, which add what is new. */
export class ListedAgents {
  readonly #streams: Streams;
  readonly #listings = new Map<string, Listing>();

  constructor(streams: Streams) {
    this.#streams = streams;
  }

  async read(kind: string): Promise<readonly AgentKey[]> {
    const streams = this.#streams;
    const through = await streams.lastSeq(markOf(streams, `${kind}.*`, "listed"));
    const keys = await listMarked(streams, kind, "listed");
    clearTimeout(this.#listings.get(kind)?.expiry);
    const expiry = setTimeout(() => this.#listings.delete(kind), KEPT_MS).unref();
    this.#listings.set(kind, { keys, through, expiry });
    return keys;
  }

  /** It may name an agent twice, or one that has been deleted. */
  async readAgain(kind: string): Promise<readonly AgentKey[]> {
    const listing = this.#listings.get(kind);
    if (!listing) return this.read(kind);
    const marks = markOf(this.#streams, `${kind}.*`, "listed");
    let count = 0;
    for await (const { subject, seq } of this.#streams.messages(marks, listing.through)) {
      if (++count > MOST_NEW) return this.read(kind);
      listing.keys.push(`${kind}.${subject.split(".").at(-2)}`);
      listing.through = Math.max(listing.through, seq);
    }
    return listing.keys;
  }
}
