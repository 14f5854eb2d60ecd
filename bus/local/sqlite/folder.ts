import { existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Operation, Page, Range, WriteOptions } from "../database.ts";
import { damaged } from "./damage.ts";
import { HEAD, Head } from "./head.ts";
import { hasLevelData, hasMoved, markMoved, migrate, removeLevelFiles } from "./migrate.ts";
import { DATA, Records } from "./records.ts";
import { Reserve } from "./reserve.ts";

/** The files of an embedded store, and how they share the disk. Every call blocks, so it runs in a thread. */
export class Folder {
  /** Damage that was found in an older store, and that cannot be mended. */
  warning: string | undefined;
  readonly #records: Records;
  readonly #head: Head;
  readonly #reserve: Reserve;
  #commits: number;

  static async open(path: string): Promise<Folder> {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    const data = join(path, DATA);
    const isBegun = (): boolean => hasMoved(path) || existsSync(join(path, HEAD));
    if (isBegun() && !statSync(data, { throwIfNoEntry: false })?.size)
      throw damaged(path, `the file "${DATA}" is missing or empty`);
    const records = new Records(path);
    let warning: string | undefined;
    if (!isBegun()) {
      records.create();
      // A store with commits is not new, so its other files have been lost. `Head` reports that.
      if (records.commits() === 0 && hasLevelData(path)) {
        warning = await migrate(path, records).catch((error: unknown) => {
          // Half a copy would only fill the disk.
          if (!hasMoved(path) && process.platform !== "win32")
            for (const file of [`${data}-wal`, data]) rmSync(file, { force: true });
          throw error;
        });
      }
    }
    if (!hasMoved(path)) {
      if (hasLevelData(path)) throw damaged(path, "it holds both a LevelDB store and a SQLite one");
      markMoved(path);
    }
    records.verify();
    const folder = new Folder(path, records);
    removeLevelFiles(path);
    folder.warning = warning;
    folder.recover();
    return folder;
  }

  private constructor(path: string, records: Records) {
    this.#records = records;
    this.#commits = records.commits();
    this.#head = new Head(path, this.#commits);
    this.#reserve = new Reserve(path);
  }

  get(key: string): string | undefined {
    return this.#records.get(key);
  }

  read(range: Range): Page {
    return this.#records.read(range);
  }

  write(operations: readonly Operation[], { sync, useReserve }: WriteOptions): void {
    const write = (): void => {
      this.#reserve.admit(operations.reduce((sum, { value = "" }) => sum + Buffer.byteLength(value), 0));
      this.#records.write(operations, sync ? this.#commits + 1 : undefined);
      if (sync) this.#head.record(++this.#commits);
    };
    if (useReserve) this.#withReserve(write);
    else write();
  }

  /** Keeps the log so short that the reserve has room for it in the database. It is called between requests. */
  tidy(): void {
    if (this.#records.logSize() > this.#reserve.size / 2) this.#tryCheckpoint();
  }

  /** SQLite has rolled the failed write back. Emptying the log ensures that the write cannot reappear after a crash. */
  recover(): boolean {
    const filled = this.#reserve.fill();
    return this.#tryCheckpoint() && (filled || this.#reserve.fill());
  }

  /** Does one short step of a purge. Returns whether the purge is finished. */
  purge(): boolean {
    return this.#withReserve(() => {
      const done = this.#records.shrink(this.#reserve.size / 8);
      if (done) this.#records.checkpoint();
      return done;
    });
  }

  /** libsql closes a file only when its statements are collected, so the end of the thread does that. */
  close(): void {
    this.#tryCheckpoint();
    this.#head.close();
  }

  #withReserve<Result>(work: () => Result): Result {
    try {
      return work();
    } catch {
      this.#reserve.release();
      try {
        this.#tryCheckpoint();
        return this.#records.withoutZeroing(work);
      } finally {
        this.#tryCheckpoint();
        this.#reserve.fill();
      }
    }
  }

  /** A failed checkpoint loses nothing, as the log keeps the data. If a write fails as a result, that is reported. */
  #tryCheckpoint(): boolean {
    try {
      this.#records.checkpoint();
      return true;
    } catch {
      return false;
    }
  }
}
