import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf, SafepointError } from "../../base/error.ts";

const MEMORY_BYTES = 4 << 20;

/** Reads a value back from its spool. */
export type Kept<Value> = () => Promise<Value>;

/** Holds JSON values until it is closed: the first few megabytes in memory, and the rest in a temporary file. */
export class Spool {
  #inMemory = 0;
  #onDisk = 0;
  #file: FileHandle | undefined;

  /** One call at a time. */
  async keep<Value>(value: Value): Promise<Kept<Value>> {
    const bytes = Buffer.from(JSON.stringify(value));
    if (this.#inMemory + bytes.length <= MEMORY_BYTES) {
      this.#inMemory += bytes.length;
      return fromMemory(bytes);
    }
    try {
      this.#file ??= await openNameless();
      await this.#file.appendFile(bytes);
    } catch (cause) {
      const problem = `A temporary file in ${tmpdir()} cannot be written (${messageOf(cause)}).`;
      throw new SafepointError("bus_failed", `${problem} Make room there, or set TMPDIR.`, { cause });
    }
    this.#onDisk += bytes.length;
    return fromFile(this.#file, { position: this.#onDisk - bytes.length, length: bytes.length });
  }

  async close(): Promise<void> {
    await this.#file?.close();
  }
}

// Apart from `keep`, so that what they return holds on to nothing else.
const fromMemory = (bytes: Buffer) => async () => JSON.parse(bytes.toString());

const fromFile =
  (file: FileHandle, { position, length }: { position: number; length: number }) =>
  async () => {
    const { buffer } = await file.read(Buffer.alloc(length), 0, length, position);
    return JSON.parse(buffer.toString());
  };

/** It is removed at once, so that a crash leaves nobody's data behind. */
async function openNameless(): Promise<FileHandle> {
  const path = join(tmpdir(), `safepoint-${randomUUID()}`);
  const file = await open(path, "ax+", 0o600);
  await unlink(path);
  return file;
}

export async function* itemsIn<Item>(pages: readonly Kept<Item[]>[]): AsyncGenerator<Item> {
  for (const page of pages) yield* await page();
}
