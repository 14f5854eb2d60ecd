import { readdir, readFile } from "node:fs/promises";

const INTERVAL_MS = 250;

const read = (path: string): Promise<string> => readFile(path, "utf8").catch(() => "");
const list = (path: string): Promise<string[]> => readdir(path).catch(() => []);

/** The memory of a process and its descendants. Pages that they share count once for each. */
async function bytesIn(pid: number): Promise<number> {
  const [status, threads] = await Promise.all([read(`/proc/${pid}/status`), list(`/proc/${pid}/task`)]);
  const children = await Promise.all(threads.map((thread) => read(`/proc/${pid}/task/${thread}/children`)));
  const own = [...status.matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)/gm)].map(
    ([, kB]) => 1024 * Number(kB),
  );
  const theirs = await Promise.all((children.join(" ").match(/\d+/g) ?? []).map(Number).map(bytesIn));
  return [...own, ...theirs].reduce((sum, bytes) => sum + bytes, 0);
}

/**
 * Calls `onExcess` once if a tree of processes outgrows the limit, and returns a function that ends the watch.
 * The kernel limits only single processes, unless one has a cgroup to hand out, which a library cannot count on.
 */
export function watchMemory(pid: number, limit: number, onExcess: () => void): () => void {
  let watching = true;
  const timer = setTimeout(async () => {
    const bytes = await bytesIn(pid);
    if (!watching) return;
    if (bytes > limit) onExcess();
    else timer.refresh();
  }, INTERVAL_MS).unref();
  return () => {
    watching = false;
    clearTimeout(timer);
  };
}
