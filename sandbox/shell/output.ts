import { type FileHandle, open, readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { OUTPUT } from "../layout.ts";
import type { Sandbox } from "../sandbox.ts";

/** A sandbox cannot write to its output folder, so the host may, and must also tidy it. */
const KEPT_FILES = 100;

/** The names of the files that are still being written. */
const inUse = new Set<string>();

/** A command's output. Both its ends stay in memory, and once it outgrows them all of it is in a file. */
export class Output {
  /** Where the sandbox finds the file. */
  readonly path: string;
  bytes = 0;
  readonly #sandbox: Sandbox;
  readonly #name: string;
  readonly #half: number;
  #head = "";
  #tail = "";
  #chars = 0;
  #file: FileHandle | undefined;

  constructor(sandbox: Sandbox, { name, shownChars }: { name: string; shownChars: number }) {
    this.#sandbox = sandbox;
    this.#name = `${name}.log`;
    this.#half = Math.ceil(shownChars / 2);
    this.path = `${OUTPUT}/${this.#name}`;
  }

  async add(text: string): Promise<void> {
    this.bytes += Buffer.byteLength(text);
    this.#chars += text.length;
    if (this.#chars > 2 * this.#half) await this.keepInFile();
    await this.#file?.appendFile(text);
    const room = this.#half - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail = (this.#tail + text.slice(room)).slice(-this.#half);
  }

  async keepInFile(): Promise<void> {
    if (this.#file) return;
    const folder = await this.#sandbox.folder("logs");
    inUse.add(this.#name);
    await removeOldest(folder);
    const path = join(folder, this.#name);
    this.#file = await open(path, "w");
    await this.#sandbox.give(path);
    await this.#file.appendFile(this.#head + this.#tail);
  }

  async close(): Promise<void> {
    inUse.delete(this.#name);
    await this.#file?.close();
  }

  /** All of it, or its ends and the path of the file. */
  toString(): string {
    const missing = this.#chars - this.#head.length - this.#tail.length;
    const gap =
      missing > 0 ? `\n… (${missing} characters left out. All the output is in ${this.path}) …\n` : "";
    return (this.#head + gap + this.#tail).toWellFormed();
  }
}

async function removeOldest(folder: string): Promise<void> {
  const names = (await readdir(folder)).filter((name) => !inUse.has(name));
  if (names.length < KEPT_FILES) return;
  const files = await Promise.all(
    names.map(async (name) => {
      const path = join(folder, name);
      // Another command may be tidying too.
      return { path, written: (await stat(path).catch(() => undefined))?.mtimeMs ?? 0 };
    }),
  );
  const oldest = files.sort((a, b) => b.written - a.written).slice(KEPT_FILES - 1);
  await Promise.all(oldest.map(({ path }) => rm(path, { force: true })));
}
