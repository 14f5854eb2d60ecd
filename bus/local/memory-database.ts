import type { Database, Page, Range } from "./database.ts";

/** A run is halved when it grows past this, so that an insertion moves few keys. */
const LONGEST_RUN = 256;

/** The index of the first item for which `isBefore` is false. */
function bisect<Item>(items: readonly Item[], isBefore: (item: Item) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(items[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function memoryDatabase(): Database {
  const values = new Map<string, string>();
  /** The keys in order, in runs of which none is empty. */
  const runs: string[][] = [];
  /** The keys that are not yet in a run. Adding many at once is several times cheaper. */
  const unsorted = new Set<string>();

  /** Where `key` is, or would go. */
  function find(key: string): { at: number; run: string[]; index: number } {
    const at = Math.max(bisect(runs, (run) => (run[0] as string) <= key) - 1, 0);
    const run = runs[at] ?? [];
    return { at, run, index: bisect(run, (each) => each < key) };
  }

  function sort(): void {
    for (const key of unsorted) {
      const { at, run, index } = find(key);
      run.splice(index, 0, key);
      runs[at] = run;
      if (run.length > LONGEST_RUN) runs.splice(at + 1, 0, run.splice(LONGEST_RUN / 2));
    }
    unsorted.clear();
  }

  function remove(key: string): void {
    if (!values.delete(key) || unsorted.delete(key)) return;
    const { at, run, index } = find(key);
    run.splice(index, 1);
    if (run.length === 0) runs.splice(at, 1);
  }

  function read({ gt, lt, limit, reverse, keysOnly }: Range): Page {
    if (unsorted.size > 0) sort();
    const records: Page["records"] = [];
    const step = reverse ? -1 : 1;
    let { at, run, index } = find(reverse ? lt : `${gt}\0`);
    if (reverse) index--;
    for (; records.length < limit; index += step) {
      if (index < 0 || index >= run.length) {
        at += step;
        run = runs[at] ?? [];
        index = reverse ? run.length - 1 : 0;
      }
      const key = run[index];
      if (key === undefined || key <= gt || key >= lt) break;
      records.push([key, keysOnly ? "" : (values.get(key) as string)]);
    }
    return { records, more: records.length === limit };
  }

  return {
    get: async (key) => values.get(key),
    read: async (range) => read(range),
    async write(operations) {
      for (const { key, value } of operations) {
        if (value === undefined) remove(key);
        else if (values.size < values.set(key, value).size) unsorted.add(key);
      }
      if (unsorted.size > LONGEST_RUN) sort();
    },
    recover: async () => true,
    purge: async () => {},
    close: async () => {},
  };
}
