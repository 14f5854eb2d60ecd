import { randomBytes } from "node:crypto";
import { appendFileSync, rmSync, statfsSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";

const MOST = 4 << 20;
const STEP = 64 << 10;
/** With less than this beside the reserve, the disk still counts as full. */
const SPARE = 256 << 10;

/** A file that holds room back, because on a full disk even deleting has to write first. */
export class Reserve {
  readonly size: number;
  readonly #folder: string;
  readonly #path: string;

  constructor(folder: string) {
    this.#folder = folder;
    this.#path = join(folder, "reserve");
    const { blocks, bsize } = statfsSync(folder);
    this.size = Math.min(MOST, Math.floor((blocks * bsize) / 8) || MOST);
  }

  /**
   * Grows the file as far as the disk allows. Returns whether it has its full size, with spare room left on the disk.
   */
  fill(): boolean {
    const held = (): number => statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
    try {
      // Random bytes, which a file system cannot compress.
      while (held() < this.size + SPARE) appendFileSync(this.#path, randomBytes(STEP));
      return true;
    } catch {
      return false;
    } finally {
      if (held() > this.size) truncateSync(this.#path, this.size);
    }
  }

  release(): void {
    rmSync(this.#path, { force: true });
  }

  /**
   * Throws if a large write would fit in the log, but not in the database as well. The log could then
   * never be emptied, even with the reserve.
   */
  admit(bytes: number): void {
    if (bytes < this.size / 16) return;
    const { blocks, bavail, bsize } = statfsSync(this.#folder);
    if (blocks > 0 && bavail * bsize < 2.1 * bytes)
      throw new Error(`ENOSPC: the disk has no room for ${bytes} bytes`);
  }
}
