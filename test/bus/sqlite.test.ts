import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, expect, onTestFinished, test } from "vitest";
import { sqliteDatabase } from "../../bus/local/sqlite/sqlite-database.ts";
import { compiled } from "../support/compiled.ts";
import { tempDir } from "../support/harness.ts";
import { dumpEmbedded, loadLevel } from "./stored-formats-dumps.ts";

const SLOW = { timeout: 120_000 };
const DAMAGED = { code: "unreadable_journal", message: expect.stringMatching(/is damaged: .*Restore/) };
const WRITE = { sync: true, useReserve: false };
const RELEASED = fs.readFileSync(new URL("../fixtures/format-1-embedded.jsonl", import.meta.url), "utf8");

const open = (dir, report = console.error) => sqliteDatabase(join(dir, "store"), { report });
const names = (dir) => fs.readdirSync(join(dir, "store")).sort();
const count = async (dir) => (await dumpEmbedded(dir)).split("\n").length - 1;

function edit(path, change) {
  const bytes = fs.readFileSync(path);
  change(bytes);
  fs.writeFileSync(path, bytes);
}
const flip = (where) => (path) => edit(path, (bytes) => (bytes[where(bytes)] ^= 0x80));
const halve = (path) => fs.truncateSync(path, fs.statSync(path).size >> 1);

const WRITER = "test/fixtures/store-writer.ts";

async function startWriter(dir, from, writes) {
  const child = spawn(process.execPath, [await compiled(WRITER), join(dir, "store"), from, writes], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

/** Kills a writer once it has reached `last`, and gives the last write that it acknowledged. */
async function crash(dir, { from = 1, last, writes = 1e6 }) {
  const child = await startWriter(dir, from, writes);
  const exited = once(child, "exit");
  let acknowledged = 0;
  for await (const line of createInterface(child.stdout)) {
    acknowledged = Number(line);
    if (acknowledged >= last) child.kill("SIGKILL");
  }
  await exited;
  return acknowledged;
}

test("a kill in the midst of writes and checkpoints loses nothing that was acknowledged", SLOW, async () => {
  const dir = tempDir();
  let last = 0;
  for (const more of [3, 55, 70]) last = await crash(dir, { from: last + 1, last: last + more });
  expect([last, last + 1]).toContain(await count(dir));
});

test("after a crash, damage to any file is reported, and a torn last write is not damage", SLOW, async () => {
  const crashed = tempDir();
  await crash(crashed, { last: 90, writes: 90 });
  const after = (file, harm) => {
    const dir = tempDir();
    fs.cpSync(crashed, dir, { recursive: true });
    harm(join(dir, "store", file));
    return dir;
  };
  const empty = (path) => fs.truncateSync(path);
  for (const file of ["data.sqlite", "data.sqlite-wal", "head"]) {
    for (const harm of [fs.rmSync, empty, halve, flip(({ length }) => (length >> 1) + 3)]) {
      const dir = after(file, harm);
      await expect(open(dir), `${file}: ${harm}`).rejects.toMatchObject(DAMAGED);
    }
  }
  const tear = (path) => fs.appendFileSync(path, Buffer.alloc(5000, 7));
  expect(await count(after("data.sqlite-wal", tear))).toBe(90);

  const shorter = after("data.sqlite-wal", halve);
  await expect(open(shorter)).rejects.toThrow(/last \d+ writes are missing.*echo 0 0 >/);
  await expect(open(shorter)).rejects.toMatchObject(DAMAGED);
  fs.writeFileSync(join(shorter, "store/head"), "0 0\n");
  expect(await count(shorter)).toBeLessThan(90);
});

test.for([
  ["a column's name", (bytes) => bytes.indexOf("checksum")],
  ["a column's type", (bytes) => bytes.indexOf("INTEGER")],
  ["the header", () => 18],
  ["a value", (bytes) => bytes.indexOf("precious")],
  ["a key in the table", (bytes) => bytes.indexOf("the key")],
  ["a key in the index", (bytes) => bytes.lastIndexOf("the key")],
])("a flipped bit in %s is reported", async ([, where]) => {
  const dir = tempDir();
  const db = await open(dir);
  await db.write([{ key: "the key", value: "precious" }], WRITE);
  await db.close();
  flip(where)(join(dir, "store/data.sqlite"));
  await expect(open(dir)).rejects.toMatchObject(DAMAGED);
});

test("a second opening in one process is refused, and leaves the first its lock", SLOW, async () => {
  const dir = tempDir();
  const db = await open(dir);
  await expect(open(dir)).rejects.toMatchObject({ code: "bus_locked" });
  const other = spawn(process.execPath, [await compiled(WRITER), join(dir, "store"), 1, 1]);
  onTestFinished(() => void other.kill("SIGKILL"));
  const [said] = await Promise.race([once(other.stdout, "data"), once(other.stderr, "data")]);
  expect(String(said)).not.toBe("1\n");
  await db.close();
});

test(
  "a purge leaves no copy of what was removed, though SQLite has moved records between pages",
  SLOW,
  async () => {
    const dir = tempDir();
    const db = await open(dir);
    onTestFinished(() => db.close());
    let seed = 1;
    const random = (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
    const keys = [];
    for (let round = 0; round < 40; round++) {
      const operations = [];
      for (let step = 0; step < 500; step++) {
        const word = random(2) ? "SECRET" : "public";
        keys.push(`${random(100)} ${word} ${round} ${step}`);
        operations.push({ key: keys.at(-1), value: word.repeat(10 + random(random(8) ? 40 : 1000)) });
        if (random(2)) operations.push({ key: keys.splice(-1 - random(Math.min(keys.length, 500)), 1)[0] });
      }
      await db.write(operations, WRITE);
    }
    await db.write(
      keys.filter((key) => key.includes("SECRET")).map((key) => ({ key })),
      WRITE,
    );
    await db.purge();
    const holding = (word) =>
      names(dir).filter((name) => fs.readFileSync(join(dir, "store", name)).includes(word));
    expect([holding("SECRET"), holding("public")]).toEqual([[], ["data.sqlite"]]);
    await db.close();
    expect(await open(dir).then((again) => again.close())).toBeUndefined();
  },
);

describe("a LevelDB store", () => {
  async function released(records = RELEASED) {
    const dir = tempDir();
    await loadLevel(dir, records);
    return dir;
  }
  const fileOf = (dir, pattern) =>
    join(
      dir,
      "store",
      names(dir).find((name) => pattern.test(name)),
    );

  test("is moved whole, and the earlier release can no longer open it", async () => {
    const dir = await released();
    expect(await dumpEmbedded(dir)).toBe(RELEASED);
    expect(names(dir)).toEqual(["CURRENT", "data.sqlite", "head", "reserve"]);
    await expect(loadLevel(dir, RELEASED)).rejects.toThrow();
    expect(await dumpEmbedded(dir)).toBe(RELEASED);
  });

  test("is moved again after a kill in the midst of it", SLOW, async () => {
    const line = (_, index) => `${JSON.stringify([`key ${1e5 + index}`, "x".repeat(2000)])}\n`;
    const records = Array.from({ length: 15_000 }, line).join("");
    const dir = await released(records);
    const child = await startWriter(dir, 1, 0);
    const copied = () => fs.statSync(join(dir, "store/data.sqlite"), { throwIfNoEntry: false })?.size;
    await expect.poll(copied, { interval: 1, timeout: SLOW.timeout }).toBeGreaterThan(1e6);
    child.kill("SIGKILL");
    await once(child, "exit");
    expect((await dumpEmbedded(dir)) === records).toBe(true);
  });

  test("is not moved twice, if a kill came before its files were removed", async () => {
    const [dir, old] = [await released(), await released()];
    await dumpEmbedded(dir);
    fs.rmSync(join(dir, "store/head"));
    fs.cpSync(old, dir, { recursive: true, force: false });
    expect(await dumpEmbedded(dir)).toBe(RELEASED);
    expect(names(dir)).toEqual(["CURRENT", "data.sqlite", "head", "reserve"]);
  });

  test.for([/^CURRENT/, /^MANIFEST/])("that has lost %s is reported", async (pattern) => {
    const dir = await released();
    fs.rmSync(fileOf(dir, pattern));
    await expect(open(dir)).rejects.toMatchObject(DAMAGED);
  });

  test("with a damaged log is reported", async () => {
    const dir = await released();
    flip(() => 100)(fileOf(dir, /\.log$/));
    const reports = [];
    await (await open(dir, (error) => reports.push(error.message))).close();
    expect(reports).toEqual([expect.stringMatching(/was damaged before its migration.*backup/)]);
  });
});
