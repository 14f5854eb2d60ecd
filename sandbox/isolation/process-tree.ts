// What Linux tells of a sandbox's processes, to the host. Any of them may end between two reads.

import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { attempt } from "../../base/error.ts";

/** For the files that the kernel makes at once, a trip to the thread pool costs more than the read. */
export const procFile = (path: string): string => attempt(() => readFileSync(`/proc/${path}`, "utf8")) ?? "";

const procFolder = (path: string): string[] =>
  attempt(() => readdirSync(`/proc/${path}`))?.map((name) => `${path}/${name}`) ?? [];

export const canListChildren = (): boolean => existsSync(`/proc/self/task/${process.pid}/children`);

/** A process and its descendants. */
export function treeOf(pid: number): number[] {
  const children = procFolder(`${pid}/task`).map((thread) => procFile(`${thread}/children`));
  return [pid, ...(children.join(" ").match(/\d+/g) ?? []).map(Number).flatMap(treeOf)];
}

/** In nanoseconds, or 0 if the kernel does not keep it. */
export const timeOnProcessor = (pids: readonly number[]): number =>
  pids
    .flatMap((pid) => procFolder(`${pid}/task`))
    .reduce((total, thread) => total + (Number.parseInt(procFile(`${thread}/schedstat`), 10) || 0), 0);

/** The sizes of the files on a device that are removed, and still open or mapped. */
export function heldFiles(pids: readonly number[], device: number): Iterable<number> {
  const sizes = new Map<number, number>();
  for (const pid of pids) {
    const mapped = /^(\w+)-(\w+) \S+ (\w+) \S+ (\d+) +\/(?:workspace|profile)\/.* \(deleted\)$/gm;
    for (const [, start, end, offset, inode] of procFile(`${pid}/maps`).matchAll(mapped)) {
      const length = Number(BigInt(`0x${end}`) - BigInt(`0x${start}`) + BigInt(`0x${offset}`));
      sizes.set(Number(inode), Math.max(length, sizes.get(Number(inode)) ?? 0));
    }
  }
  for (const descriptor of pids.flatMap((pid) => procFolder(`${pid}/fd`))) {
    const file = attempt(() => statSync(`/proc/${descriptor}`));
    if (file?.nlink === 0 && file.dev === device) sizes.set(file.ino, 512 * file.blocks);
  }
  return sizes.values();
}

/** A process's id in each of the namespaces that it is in, outermost first. */
const idsIn = (status: string): string[] => /^NSpid:\s*(.*)/m.exec(status)?.[1]?.split("\t") ?? [];

/** Each round finds the children that were made during the one before. */
const PAUSE_ROUNDS = 4;

/**
 * Suspends the processes inside a sandbox, and returns the function that resumes them. It leaves alone those
 * that were suspended already, and process 1 and the back end's own, whose parents would notice.
 */
export function pause(pidsNow: () => number[]): () => void {
  const depth = idsIn(procFile("self/status")).length;
  const seen = new Set<number>();
  const paused = new Set<number>();
  for (let round = 0; round < PAUSE_ROUNDS; round++) {
    const fresh = pidsNow().filter((pid) => !seen.has(pid));
    if (fresh.length === 0) break;
    for (const pid of fresh) {
      seen.add(pid);
      const status = procFile(`${pid}/status`);
      if ((idsIn(status)[depth] ?? "1") === "1" || /^State:\s*T/m.test(status)) continue;
      if (attempt(() => process.kill(pid, "SIGSTOP"))) paused.add(pid);
    }
  }
  return () => {
    for (const pid of paused) attempt(() => process.kill(pid, "SIGCONT"));
  };
}
