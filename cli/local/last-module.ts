// A folder remembers which module was served on it, for the commands that need an agent's code when no server runs.
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";

const noteSchema = z.object({ module: z.string(), cwd: z.string() });

const fileIn = (dir: string): string => join(dir, "module.json");

export function rememberModule(dir: string, file: string): void {
  writeFileSync(fileIn(dir), JSON.stringify({ module: resolve(file), cwd: process.cwd() }), { mode: 0o600 });
}

/** Only in the directory where it was served. Anywhere else it would run with another `.env`, and on other files. */
export function lastModuleIn(dir: string): string | undefined {
  try {
    const { module, cwd } = noteSchema.parse(JSON.parse(readFileSync(fileIn(dir), "utf8")));
    return cwd === process.cwd() ? module : undefined;
  } catch {
    return undefined;
  }
}
