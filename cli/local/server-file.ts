import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

export const HOST = "127.0.0.1";

const serverInfoSchema = z.object({
  pid: z.int().positive(),
  port: z.int().min(1).max(65535),
  token: z.string(),
});
/** The address and token of the server that has a folder open. Whoever can read it can drive every agent there. */
export type ServerInfo = z.infer<typeof serverInfoSchema>;

const fileIn = (dir: string): string => join(dir, "server.json");

/** Writes `server.json` to the folder. Returns a function that removes it, unless a later server has replaced it. */
export function writeServerFile(dir: string, info: ServerInfo): () => void {
  const file = fileIn(dir);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  // A file that exists would keep its mode.
  rmSync(file, { force: true });
  writeFileSync(file, JSON.stringify(info), { mode: 0o600, flag: "wx" });
  return () => {
    if (readServerFile(dir)?.token === info.token) rmSync(file, { force: true });
  };
}

/**
 * Returns nothing if the file is missing or damaged, or if its process has died: another program may have the port
 * now.
 */
export function readServerFile(dir: string): ServerInfo | undefined {
  try {
    const info = serverInfoSchema.parse(JSON.parse(readFileSync(fileIn(dir), "utf8")));
    process.kill(info.pid, 0);
    return info;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EACCES") throw error;
    return undefined;
  }
}
