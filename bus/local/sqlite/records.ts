import { isAscii } from "node:buffer";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import Sqlite from "libsql";
import { SafepointError } from "../../../base/error.ts";
import type { Operation, Page, Range } from "../database.ts";
import { damaged } from "./damage.ts";
import { leftoversIn, MAX_PAGES, PAGE_SIZE, pagesWithLeftovers } from "./scrub.ts";

export const DATA = "data.sqlite";

/** The version of the tables. Each record has its own in `v`. */
const LAYOUT = 1;
/** A larger value is fetched only once it is known to fit in the page. */
const SMALL = 8192;

const SETTINGS = `
  PRAGMA journal_mode = WAL;
  PRAGMA wal_autocheckpoint = 0;
  PRAGMA secure_delete = ON;
  PRAGMA cache_size = -16000;
  PRAGMA fullfsync = ON;
  PRAGMA max_page_count = ${MAX_PAGES};`;
/** Settings for a new file only. Setting them again would write to the file, which fails on a full disk. */
const FIRST_SETTINGS = `PRAGMA page_size = ${PAGE_SIZE}; PRAGMA auto_vacuum = INCREMENTAL;`;

const TABLES = `
  CREATE TABLE IF NOT EXISTS records (key BLOB NOT NULL UNIQUE, checksum INTEGER NOT NULL, value BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS state AS SELECT ${LAYOUT} AS layout, 0 AS commits;`;

// libsql aborts the process on text that is not UTF-8. Damage can turn any value into such text, so each is cast.
const KEY = "CAST(key AS BLOB)";
const CHECKSUM = "CAST(checksum AS INTEGER)";
const VALUE = "CAST(value AS BLOB)";

type Row = [key: Buffer, checksum: number, size: number, value: Buffer | null];

const checksumOf = (key: Buffer, value: Buffer): number => crc32(value, crc32(key));

/** Keys and values in a SQLite file, each with a checksum. Every call blocks. */
export class Records {
  readonly #folder: string;
  readonly #log: string;
  readonly #db: Sqlite.Database;
  readonly #statements = new Map<string, Sqlite.Statement>();
  #sync: boolean | undefined;

  constructor(folder: string) {
    const path = join(folder, DATA);
    const isNew = !statSync(path, { throwIfNoEntry: false })?.size;
    this.#folder = folder;
    this.#log = `${path}-wal`;
    this.#db = new Sqlite(path);
    // The system keeps the lock until the file is closed or the process ends, however it does.
    this.#db.exec("PRAGMA locking_mode = EXCLUSIVE");
    if (isNew) this.#db.exec(FIRST_SETTINGS);
    else this.#checkSchema();
    this.#db.exec(SETTINGS);
  }

  create(): void {
    this.#transact(true, () => this.#db.exec(TABLES));
  }

  /** How many writes have been counted. */
  commits(): number {
    const [layout, commits] =
      this.#rows<[number, number]>("SELECT layout + 0, commits + 0 FROM state")[0] ?? [];
    if (layout === LAYOUT && typeof commits === "number") return commits;
    if (typeof layout !== "number" || layout <= LAYOUT)
      throw damaged(this.#folder, "its state is unreadable");
    const problem = `The store in ${this.#folder} has layout ${layout}, and this release reads layout ${LAYOUT}.`;
    throw new SafepointError("unreadable_journal", `${problem} Upgrade Safepoint, or restore a backup.`);
  }

  /** Reads the whole file, and throws if any of it is damaged. */
  verify(): void {
    const [verdict] = this.#rows<[string]>("PRAGMA integrity_check(1)")[0] ?? [];
    if (verdict !== "ok") throw damaged(this.#folder, `SQLite says "${verdict?.replaceAll("\n", " ")}"`);
    const all = `SELECT ${KEY}, ${CHECKSUM}, ${VALUE}, rowid FROM records`;
    for (let after: number | undefined = 0; after !== undefined; ) {
      type Whole = [Buffer, number, Buffer, number];
      const rows: Whole[] = this.#rows(`${all} WHERE rowid > ? ORDER BY rowid LIMIT 32`, after);
      for (const [key, checksum, value] of rows) this.#check(key, checksum, value);
      after = rows.at(-1)?.[3];
    }
    // With another version in its header, SQLite would read the file and refuse every write.
    if (this.#page(1)?.[18] !== 2) throw damaged(this.#folder, "its header is unreadable");
    // A key that has changed its type would sort outside every range.
    if (this.#rows("SELECT 1 FROM records WHERE key < x'' LIMIT 1").length > 0)
      throw damaged(this.#folder, "a key is unreadable");
  }

  get(key: string): string | undefined {
    return this.#get(Buffer.from(key));
  }

  read({ gt, lt, limit, reverse, keysOnly, bytes = Number.POSITIVE_INFINITY }: Range): Page {
    const rows = this.#rows<Row>(
      `SELECT ${KEY}, ${CHECKSUM}, length(value), ${keysOnly ? "NULL" : `iif(length(value) <= ${SMALL}, ${VALUE}, NULL)`}
       FROM records WHERE key > ? AND key < ? ORDER BY key ${reverse ? "DESC" : ""} LIMIT ?`,
      Buffer.from(gt),
      Buffer.from(lt),
      Math.min(limit, 2 ** 31),
    );
    const records: Page["records"] = [];
    let total = 0;
    for (const [key, checksum, size, value] of rows) {
      if (total > bytes) return { records, more: true };
      total += size;
      const text = keysOnly ? "" : value ? this.#check(key, checksum, value).toString() : this.#get(key);
      records.push([key.toString(), text ?? ""]);
    }
    return { records, more: rows.length === limit };
  }

  /** With `commits`, the write is synced, and counted. */
  write(operations: readonly Operation[], commits?: number): void {
    const put = this.#prepare("INSERT OR REPLACE INTO records VALUES (?, ?, ?)");
    const remove = this.#prepare("DELETE FROM records WHERE key = ?");
    this.#transact(commits !== undefined, () => {
      for (const operation of operations) {
        const key = Buffer.from(operation.key);
        const value = operation.value === undefined ? undefined : Buffer.from(operation.value);
        if (value) put.run([key, checksumOf(key, value), value]);
        else remove.run([key]);
      }
      if (commits !== undefined) this.#prepare("UPDATE state SET commits = ?").run([commits]);
    });
  }

  clear(): void {
    this.#transact(false, () => this.#db.exec("DELETE FROM records"));
  }

  /**
   * Runs `work` without zeroing what it deletes, which for a large value needs as much room again in the log.
   * `shrink` removes the freed pages instead.
   */
  withoutZeroing<Result>(work: () => Result): Result {
    this.#db.exec("PRAGMA secure_delete = FAST");
    try {
      return work();
    } finally {
      this.#db.exec("PRAGMA secure_delete = ON");
    }
  }

  /** Gives up to this many bytes of free pages back to the disk. Tells whether none are left. */
  shrink(bytes: number): boolean {
    this.#transact(false, () => this.#db.exec(`PRAGMA incremental_vacuum(${Math.ceil(bytes / PAGE_SIZE)})`));
    return this.#rows<[number]>("SELECT * FROM pragma_freelist_count")[0]?.[0] === 0;
  }

  logSize(): number {
    return statSync(this.#log, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** Moves the log into the database, with no leftovers, and empties it. */
  checkpoint(): void {
    if (!existsSync(this.#log)) return;
    this.#transact(false, () => {
      for (const number of pagesWithLeftovers(readFileSync(this.#log))) {
        const page = this.#page(number);
        if (page && leftoversIn(page)?.fill(0))
          this.#prepare("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?").run([page, number]);
      }
    });
    this.#db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  }

  /**
   * Damaged names in the schema could reach libsql as text, even in an error. `writable_schema` makes SQLite ignore
   * faults in the schema.
   */
  #checkSchema(): void {
    this.#db.exec("PRAGMA writable_schema = ON");
    const rows = this.#rows<[Buffer | null]>(
      "SELECT CAST(type || name || tbl_name || ifnull(sql, '') AS BLOB) FROM sqlite_schema",
    );
    this.#db.exec("PRAGMA writable_schema = RESET");
    if (!rows.every(([text]) => text && isAscii(text)))
      throw damaged(this.#folder, "its schema is unreadable");
  }

  #page(number: number): Buffer | undefined {
    return this.#rows<[Buffer]>("SELECT data FROM sqlite_dbpage WHERE pgno = ?", number)[0]?.[0];
  }

  #get(key: Buffer): string | undefined {
    const [row] = this.#rows<[number, Buffer]>(
      `SELECT ${CHECKSUM}, ${VALUE} FROM records WHERE key = ?`,
      key,
    );
    return row && this.#check(key, ...row).toString();
  }

  #check(key: Buffer, checksum: number, value: Buffer): Buffer {
    if (Buffer.isBuffer(key) && Buffer.isBuffer(value) && checksumOf(key, value) === checksum) return value;
    throw damaged(this.#folder, `the record ${JSON.stringify(String(key).slice(0, 200))} fails its checksum`);
  }

  #transact(sync: boolean, work: () => void): void {
    if (sync !== this.#sync) this.#db.exec(`PRAGMA synchronous = ${sync ? "FULL" : "NORMAL"}`);
    this.#sync = sync;
    this.#db.exec("BEGIN IMMEDIATE");
    try {
      work();
      this.#db.exec("COMMIT");
    } finally {
      if (this.#db.inTransaction) this.#db.exec("ROLLBACK");
    }
  }

  #rows<Columns>(sql: string, ...values: unknown[]): Columns[] {
    return this.#prepare(sql).raw().all(values) as Columns[];
  }

  #prepare(sql: string): Sqlite.Statement {
    const statement = this.#statements.get(sql) ?? this.#db.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
