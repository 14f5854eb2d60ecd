import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { messageOf, SafepointError } from "../../../base/error.ts";
import { codeOf, damaged } from "./damage.ts";
import { readIfThere, replaceFile } from "./files.ts";
import type { Records } from "./records.ts";

/**
 * LevelDB opens a store through this file. Writing our own text to it completes a migration, and locks out a release
 * that uses LevelDB.
 */
const CURRENT = "CURRENT";
const MOVED = "This store has moved to SQLite. Upgrade Safepoint\n";
const LEVEL_DATA = /^(\d+\.(log|ldb|sst)|MANIFEST-\d+)$/;
const LEVEL_OTHERS = /^(LOCK|LOG|LOG\.old|\d+\.dbtmp)$/;

export const hasMoved = (folder: string): boolean => readIfThere(join(folder, CURRENT)) === MOVED;

export const hasLevelData = (folder: string): boolean =>
  readdirSync(folder).some((name) => LEVEL_DATA.test(name));

export const markMoved = (folder: string): void => replaceFile(join(folder, CURRENT), MOVED);

export function removeLevelFiles(folder: string): void {
  for (const name of readdirSync(folder)) {
    if (LEVEL_DATA.test(name) || LEVEL_OTHERS.test(name)) rmSync(join(folder, name), { force: true });
  }
}

/**
 * Copies a LevelDB store into `records`. That store stays in force until the last step, so after a crash this
 * starts again. Returns a warning if LevelDB has dropped something.
 */
export async function migrate(folder: string, records: Records): Promise<string | undefined> {
  const { ClassicLevel } = await import("classic-level");
  const db = new ClassicLevel(folder, { createIfMissing: false });
  try {
    await db.open();
    const { v = 1 } = JSON.parse((await db.get("meta")) ?? "{}");
    if (v > 1) {
      const problem = `The LevelDB store in ${folder} has format ${v}, and this release reads format 1.`;
      throw new SafepointError("unreadable_journal", `${problem} Upgrade Safepoint.`);
    }
    records.clear();
    const iterator = db.iterator({ highWaterMarkBytes: 1 << 20 });
    for (let page = await iterator.nextv(4096); page.length > 0; page = await iterator.nextv(4096)) {
      // LevelDB verifies no checksum here, so this is the only check that can be made.
      for (const [, value] of page) JSON.parse(value);
      records.write(page.map(([key, value]) => ({ key, value })));
      records.checkpoint();
    }
    markMoved(folder);
  } catch (error) {
    throw explained(folder, error);
  } finally {
    await db.close();
  }
  const dropped = /dropping \d+ bytes.*/.exec(readIfThere(join(folder, "LOG")) ?? "")?.[0];
  const remedy = "The newest events may be missing. If you have a backup, compare with it.";
  return dropped && `The LevelDB store in ${folder} was damaged before its migration (${dropped}). ${remedy}`;
}

function explained(folder: string, error: unknown): unknown {
  if (error instanceof SafepointError) return error;
  const cause = error instanceof Error && error.cause ? error.cause : error;
  const broken = /^Corruption|does not exist|No such file|Invalid argument/.test(messageOf(cause));
  if (broken || cause instanceof SyntaxError) return damaged(folder, messageOf(cause));
  if (codeOf(cause) === "LEVEL_LOCKED") return cause;
  const remedy = "The old store is whole. Its migration needs room for an uncompressed copy";
  return new Error(`${messageOf(cause)}. ${remedy}`);
}
