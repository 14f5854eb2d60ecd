import { lstat, mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PREFIX = "safepoint-proxy-";

/** By then the program has long mounted its socket, which from that moment needs no path on the host. */
const NEEDED_MS = 3_600_000;

let nextSweep = 0;

/** A socket's path may have some 100 bytes, so it cannot be in the sandbox's own folder. */
export function makeSocketFolder(): Promise<string> {
  if (Date.now() >= nextSweep) {
    nextSweep = Date.now() + NEEDED_MS;
    sweepSocketFolders().catch(() => {});
  }
  return mkdtemp(join(tmpdir(), PREFIX));
}

/** Removes what workers have left behind that ended while a program ran. */
export async function sweepSocketFolders(): Promise<void> {
  const parent = tmpdir();
  const names = (await readdir(parent)).filter((name) => name.startsWith(PREFIX));
  await Promise.allSettled(
    names.map(async (name) => {
      const path = join(parent, name);
      const { uid, mtimeMs } = await lstat(path);
      if (uid === process.getuid?.() && Date.now() - mtimeMs > NEEDED_MS) await rm(path, { recursive: true });
    }),
  );
}
