import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

export const HOST = "127.0.0.1";

const cardSchema = z.object({ pid: z.int().positive(), port: z.int().min(1).max(65535), token: z.string() });
/** The address and token of the server that has a folder open. Whoever can read it can drive every agent there. */
export type Card = z.infer<typeof cardSchema>;

const fileIn = (dir: string): string => join(dir, "server.json");

/** Writes the card to the folder. Returns a function that removes it, unless a later server has replaced it. */
export function leaveCard(dir: string, card: Card): () => void {
  const file = fileIn(dir);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  // A file that exists would keep its mode.
  rmSync(file, { force: true });
  writeFileSync(file, JSON.stringify(card), { mode: 0o600, flag: "wx" });
  return () => {
    if (readCard(dir)?.token === card.token) rmSync(file, { force: true });
  };
}

/**
 * Returns nothing if the card is missing or damaged, or if its process has died: another program may have the port
 * now.
 */
export function readCard(dir: string): Card | undefined {
  try {
    const card = cardSchema.parse(JSON.parse(readFileSync(fileIn(dir), "utf8")));
    process.kill(card.pid, 0);
    return card;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EACCES") throw error;
    return undefined;
  }
}
