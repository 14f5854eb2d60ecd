import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { open, realpath, rename, stat, writeFile } from "node:fs/promises";
import { constants } from "node:os";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/**
 * Gives a file its name only once all of it is on disk. Until then, an earlier file of that name stays as it is.
 * `suffix` is asked at the end, for anything to add to the name.
 */
export async function writeWholeFile(
  path: string,
  chunks: AsyncIterable<string>,
  suffix = (): string => "",
): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  // A rename would replace a device or a named pipe.
  if (existing && !existing.isFile()) return writeFile(path, chunks);
  const target = existing ? await realpath(path) : path;
  const partial = `${target}.${randomUUID().slice(0, 8)}.partial`;
  const file = await open(partial, "wx", 0o600);
  const discard = (): void => rmSync(partial, { force: true });
  const quit = (signal: (typeof SIGNALS)[number]): void => {
    discard();
    process.exit(128 + constants.signals[signal]);
  };
  for (const signal of SIGNALS) process.on(signal, quit);
  try {
    await writeFile(file, chunks)
      .then(() => file.sync())
      .finally(() => file.close());
    await rename(partial, target + suffix());
  } finally {
    discard();
    for (const signal of SIGNALS) process.off(signal, quit);
  }
}
