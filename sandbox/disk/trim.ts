// An agent cannot remove its logs or its browser's profile, so the worker keeps them from filling its quota.
import { existsSync } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { PROFILE, RESTORE } from "../desktop/checkpoint.ts";
import { succeeds } from "../isolation/launch.ts";
import type { Sandbox } from "../sandbox.ts";

/** The shares of the quota. One log may take as much as all the older ones. */
export const LOG_SHARE = 1 / 8;
const PROFILE_SHARE = 1 / 4;

const KEPT_LOGS = 100;

/** The names of the logs that are still being written. */
export const openLogs = new Set<string>();

/** Removes the oldest logs, so that there is room for one more. */
export async function trimLogs(folder: string, quota: number): Promise<void> {
  const names = (await readdir(folder)).filter((name) => !openLogs.has(name));
  const files = await Promise.all(
    names.map(async (name) => {
      const path = join(folder, name);
      // Another command may be trimming too.
      const { mtimeMs = 0, size = 0 } = (await stat(path).catch(() => undefined)) ?? {};
      return { path, mtimeMs, size };
    }),
  );
  let bytes = 0;
  for (const [index, { path, size }] of files.sort((a, b) => b.mtimeMs - a.mtimeMs).entries()) {
    bytes += size;
    if (bytes > quota * LOG_SHARE || index >= KEPT_LOGS - 1) await rm(path, { force: true });
  }
}

/**
 * The copy that an interrupted login has left, and then what sites have stored in bulk. Cookies and local storage,
 * which hold most logins, stay.
 */
const TRIM_PROFILE = `
exec 9>>${PROFILE}/lock && flock -n 9 || exit${RESTORE}
read -r size _ < <(du -sB1 ${PROFILE})
((size > $1)) || exit 0
cd ${PROFILE}/chromium/Default && rm -rf IndexedDB 'File System' 'Service Worker' WebStorage blob_storage
`;

/** For an agent that is over its quota. It never rejects. */
export async function trim(sandbox: Sandbox, quota: number): Promise<void> {
  const source = join(sandbox.path, "files", "profile");
  const mounts = [{ source, target: PROFILE, writable: true }];
  const argv = [`${Math.floor(quota * PROFILE_SHARE)}`];
  await Promise.allSettled([
    trimLogs(join(sandbox.path, "files", "logs"), quota),
    existsSync(source) && sandbox.start({ script: TRIM_PROFILE, argv, mounts, bare: true }).then(succeeds),
  ]);
}
