import { statfsSync } from "node:fs";
import { dirname } from "node:path";

export interface DiskLimits {
  /**
   * All that one agent has on disk, including removed files that it holds open. No file may be longer, even a sparse
   * one. Default: 10 GiB, or a quarter of the disk if that is less.
   */
  diskBytes?: number | undefined;
  /** Its files, folders and links. Default: a million, or a quarter of the disk's inodes if that is less. */
  diskFiles?: number | undefined;
  /**
   * The space that agents must leave free. Below it each agent may add a sixteenth of it, and below a quarter of it
   * nothing. Default: 2 GiB, or an eighth of the disk if that is less. 100,000 inodes, or an eighth, stay free too.
   */
  freeBytes?: number | undefined;
}

/** A disk runs out of either. */
export const UNITS = ["bytes", "files"] as const;
export type Unit = (typeof UNITS)[number];

/** A disk at one moment, in one unit. */
export interface Space {
  /** What one agent may have. */
  quota: number;
  /** What must stay free. */
  floor: number;
  free: number;
}

const GIB = 2 ** 30;

/** Takes microseconds, whatever the disk holds. A folder that is not there yet will be on its parent's disk. */
export function spaceOf(dir: string, limits: DiskLimits): Record<Unit, Space> {
  try {
    const { bsize, blocks, bavail, files, ffree } = statfsSync(dir);
    // Some file systems have no fixed size, or no fixed number of inodes, and report 0.
    const size = blocks * bsize || Infinity;
    const inodes = files || Infinity;
    return {
      bytes: {
        quota: limits.diskBytes ?? Math.min(10 * GIB, Math.floor(size / 4)),
        floor: limits.freeBytes ?? Math.min(2 * GIB, Math.floor(size / 8)),
        free: blocks ? bavail * bsize : Infinity,
      },
      files: {
        quota: limits.diskFiles ?? Math.min(1_000_000, Math.floor(inodes / 4)),
        floor: Math.min(100_000, Math.floor(inodes / 8)),
        free: files ? ffree : Infinity,
      },
    };
  } catch (error) {
    if (dir === dirname(dir)) throw error;
    return spaceOf(dirname(dir), limits);
  }
}

/** Whether a write failed because the disk, or the user's share of it, is full. */
export const isDiskFull = (error: unknown): boolean =>
  error instanceof Error && "code" in error && (error.code === "ENOSPC" || error.code === "EDQUOT");

export function inWords(amount: number, unit: Unit = "bytes"): string {
  if (unit === "files") return `${amount} files`;
  const [name, size] = amount >= GIB ? ["GiB", GIB] : amount >= 2 ** 20 ? ["MiB", 2 ** 20] : ["KiB", 1024];
  return `${Number((amount / size).toFixed(1))} ${name}`;
}
