import { constants, type Stats } from "node:fs";
import { lstat, open, readdir, realpath } from "node:fs/promises";
import { join } from "node:path";

/** Dot-files, and what editors, office suites and downloads leave beside the real file. */
const TEMPORARY =
  /^(\.|~\$|#.*#$|4913$|Thumbs\.db$|desktop\.ini$)|(~|___jb_\w+___|\.(sw[a-px]|te?mp|part|partial|crdownload))$/i;

export const isIgnored = (name: string): boolean => TEMPORARY.test(name);

/** It leaves out ctime and the inode, which a chown or a restore changes for every file at once. */
export const versionOf = ({ size, mtimeMs }: Stats): string => `${size}@${mtimeMs}`;

function ifGone(error: NodeJS.ErrnoException): undefined {
  if (!["ENOENT", "ENOTDIR", "ELOOP"].includes(error.code ?? "")) throw error;
}

/** `undefined` unless it is a regular file, with no symbolic link anywhere in its path. */
export async function statFile(path: string): Promise<Stats | undefined> {
  const stats = await lstat(path).catch(ifGone);
  return stats?.isFile() && (await realpath(path).catch(ifGone)) === path ? stats : undefined;
}

/** The bytes of the very file that `stats` describes, or `undefined` if it has changed or been swapped. */
export async function readVersion(path: string, stats: Stats): Promise<Uint8Array | undefined> {
  // Without O_NONBLOCK, a pipe put in the file's place would hang the open.
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(
    ifGone,
  );
  if (!file) return undefined;
  const isSame = (now: Stats) =>
    now.ino === stats.ino && now.dev === stats.dev && versionOf(now) === versionOf(stats);
  try {
    if (!isSame(await file.stat())) return undefined;
    const bytes = await file.readFile();
    return isSame(await file.stat()) ? bytes : undefined;
  } finally {
    await file.close();
  }
}

/** The files under `dir` that are not ignored. A subfolder that cannot be read is reported, and left out. */
export async function* walk(dir: string, report: (error: unknown) => void): AsyncGenerator<string> {
  const entries = await readdir(dir, { withFileTypes: true }).catch(ifGone).catch(report);
  for (const entry of entries ?? []) {
    if (isIgnored(entry.name)) continue;
    if (entry.isDirectory()) yield* walk(join(dir, entry.name), report);
    else if (entry.isFile()) yield join(dir, entry.name);
  }
}
