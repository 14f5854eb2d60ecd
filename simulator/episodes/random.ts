import { createHash } from "node:crypto";

/** The only source of randomness that a scenario may use, so that a seed gives the same episode each time. */
export interface Random {
  /** A whole number from `low` to `high`, both included. */
  int(low: number, high: number): number;
  pick<Item>(items: readonly [Item, ...Item[]]): Item;
  /** A copy in random order. */
  shuffle<Item>(items: readonly Item[]): Item[];
}

export function seededRandom(seed: string): Random {
  let draws = 0;
  const next = (): number =>
    createHash("sha256").update(`${seed}/${draws++}`).digest().readUIntBE(0, 6) / 2 ** 48;
  const int = (low: number, high: number): number => low + Math.floor(next() * (high - low + 1));
  return {
    int,
    pick: (items) => items[int(0, items.length - 1)] ?? items[0],
    shuffle: (items) =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}
