import { closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { damaged } from "./damage.ts";
import { readIfThere, replaceFile } from "./files.ts";

export const HEAD = "head";

const textOf = (commits: number): string => `${`${commits}`.padStart(16, "0")} `.repeat(2);

/**
 * Counts the synced commits in a file of its own. SQLite takes a damaged or missing log for one that a crash has torn,
 * and drops the rest silently. The count shows whether any of that had been acknowledged.
 */
export class Head {
  readonly #file: number;

  /** Throws if the database has fewer `commits` than were counted. */
  constructor(folder: string, commits: number) {
    const path = join(folder, HEAD);
    const text = readIfThere(path);
    if (text === undefined && commits === 0) replaceFile(path, textOf(0));
    else {
      const counted = /^(\d+) \1\s+$/.exec(text ?? "")?.[1];
      const accept = `To go on with what is left, run: echo 0 0 > "${path}"`;
      if (!counted) throw damaged(folder, `the file "${HEAD}" is missing or unreadable`, accept);
      const lost = Number(counted) - commits;
      if (lost > 0) throw damaged(folder, `its last ${lost} writes are missing`, accept);
    }
    this.#file = openSync(path, "r+");
  }

  /** The count is not synced, and writing it may fail. A count that is too low only weakens the check. */
  record(commits: number): void {
    try {
      writeSync(this.#file, textOf(commits), 0);
    } catch {}
  }

  close(): void {
    closeSync(this.#file);
  }
}
