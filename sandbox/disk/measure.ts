import { existsSync, statSync } from "node:fs";
import { heldFiles } from "../isolation/process-tree.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Unit } from "./space.ts";

export interface Measurement extends Record<Unit, number> {
  /** The length of its longest file. */
  longest: number;
}

/** What counts as one agent's, on the host. */
export interface Holdings {
  folders: readonly string[];
  auditLog: string;
}

/** A file that is removed during the walk makes `find` fail, and does no harm. */
const WALK = `find "$@" -printf '%b %s %n %y %i\\n' 2>/dev/null; (($? <= 1))`;

/**
 * Counts allocated blocks, so a sparse file counts for what it holds, and a file with several names counts once.
 * It includes files that `pids` have removed and still hold. It rejects if the walk could not be finished.
 */
export async function measure(sandbox: Sandbox, holdings: Holdings, pids: number[]): Promise<Measurement> {
  const total = { bytes: 0, files: 0, longest: 0 };
  const mounts = holdings.folders
    .filter((source) => existsSync(source))
    .map((source, index) => ({ source, target: `/files/${index}` }));
  if (mounts[0]) {
    const argv = mounts.map(({ target }) => target);
    const walk = await sandbox.start({ script: WALK, argv, mounts, bare: true, readsAll: true });
    const linked = new Set<string>();
    let partial = "";
    for await (const text of walk.stdout.setEncoding("latin1")) {
      const lines = `${partial}${text}`.split("\n");
      partial = lines.pop() ?? "";
      for (const line of lines) {
        const [blocks, length, names, type, inode = ""] = line.split(" ");
        total.files++;
        if (linked.has(inode)) continue;
        if (names !== "1" && type !== "d") linked.add(inode);
        total.bytes += 512 * Number(blocks);
        total.longest = Math.max(total.longest, Number(length));
      }
    }
    if ((await walk.ended).exitCode !== 0) throw new Error(await walk.errorOutput);
    for (const bytes of heldFiles(pids, statSync(mounts[0].source).dev)) {
      total.bytes += bytes;
      total.files++;
    }
  }
  total.bytes += statSync(holdings.auditLog, { throwIfNoEntry: false })?.size ?? 0;
  return total;
}
