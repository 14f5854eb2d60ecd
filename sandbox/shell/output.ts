import { type FileHandle, open } from "node:fs/promises";
import { join } from "node:path";
import { isDiskFull } from "../disk/space.ts";
import { LOG_SHARE, openLogs, trimLogs } from "../disk/trim.ts";
import { OUTPUT } from "../layout.ts";
import type { Sandbox } from "../sandbox.ts";

/** A command's output. Both its ends stay in memory, and once it outgrows them all of it is in a file, if there is room. */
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
  /** What the file may still take. Negative once some of the output is missing from it. */
  #room: number | undefined;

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
    await this.#append(text);
    const room = this.#half - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail = (this.#tail + text.slice(room)).slice(-this.#half);
  }

  async keepInFile(): Promise<void> {
    if (this.#room !== undefined) return;
    const { quota } = this.#sandbox;
    this.#room = quota.problem ? -1 : quota.bytes * LOG_SHARE;
    if (this.#room < 0) return;
    openLogs.add(this.#name);
    await this.#unlessDiskFull(async () => {
      const folder = await this.#sandbox.folder("logs");
      await trimLogs(folder, quota.bytes);
      const path = join(folder, this.#name);
      this.#file = await open(path, "w");
      await this.#sandbox.give(path);
    });
    await this.#append(this.#head + this.#tail);
  }

  async #append(text: string): Promise<void> {
    if (this.#room === undefined || this.#room < 0) return;
    const fits = Buffer.from(text).subarray(0, this.#room);
    this.#room -= Buffer.byteLength(text);
    await this.#unlessDiskFull(async () => this.#file?.appendFile(fits));
  }

  async #unlessDiskFull(write: () => Promise<void>): Promise<void> {
    await write().catch((error: unknown) => {
      if (!isDiskFull(error)) throw error;
      this.#room = -1;
    });
  }

  async close(): Promise<void> {
    openLogs.delete(this.#name);
    await this.#file?.close();
  }

  /** All of it, or its ends and the path of the file. */
  toString(): string {
    const missing = this.#chars - this.#head.length - this.#tail.length;
    const start = this.#file ? `, and only its start is in ${this.path}` : "";
    const rest =
      (this.#room ?? 0) < 0
        ? `There was no disk space for the output${start}`
        : `All the output is in ${this.path}`;
    const gap = missing > 0 ? `\n… (${missing} characters left out. ${rest}) …\n` : "";
    return (this.#head + gap + this.#tail).toWellFormed();
  }
}
