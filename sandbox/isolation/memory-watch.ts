import { readFile } from "node:fs/promises";
import { procFile, treeOf } from "./process-tree.ts";

const INTERVAL_MS = 250;

const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);

const bytesIn = (text: string, fields: RegExp): number =>
  sum([...text.matchAll(fields)].map(([, kB]) => 1024 * Number(kB)));

/** Cheap, but pages that processes share count once for each. */
const atMost = (pid: number): number =>
  bytesIn(procFile(`${pid}/status`), /^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)/gm);

/** Slow, and a process can keep it from being read. */
async function exactly(pid: number): Promise<number> {
  const rollup = await readFile(`/proc/${pid}/smaps_rollup`, "utf8").catch(() => "");
  return bytesIn(rollup, /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)/gm) || atMost(pid);
}

async function exceeds(pid: number, limit: number): Promise<boolean> {
  const tree = treeOf(pid);
  return sum(tree.map(atMost)) > limit && sum(await Promise.all(tree.map(exactly))) > limit;
}

/**
 * Calls `onExcess` once if a tree of processes outgrows the limit, and returns a function that ends the watch.
 * A library cannot count on having a cgroup, and an rlimit counts what one process reserves, not what all use.
 */
export function watchMemory(pid: number, limit: number, onExcess: () => void): () => void {
  let watching = true;
  const timer = setTimeout(async () => {
    const excess = await exceeds(pid, limit);
    if (!watching) return;
    if (excess) onExcess();
    else timer.refresh();
  }, INTERVAL_MS).unref();
  return () => {
    watching = false;
    clearTimeout(timer);
  };
}
