import { createHash } from "node:crypto";
import { z } from "zod";
import type { Address } from "../../base/address.ts";

const LONGEST_TOKEN = 63;
const HASH_LENGTH = 24;

/** What the protocol calls the agent: the runtime that it is built on. */
export const HARNESS = "safepoint";

export const tokenSchema = z.string().regex(/^[a-z0-9_-]{1,63}$/, "expected 1 to 63 of a-z, 0-9, - and _");

export const subjectFor = (verb: string, { owner, name }: { owner: string; name: string }): string =>
  `agents.${verb}.${HARNESS}.${owner}.${name}`;

/** No two addresses get the same token: they would share a queue group, and take each other's prompts. */
export function tokenFor({ kind, name }: Address): string {
  const token = `${kind.replace(/[^a-z0-9]/gu, toHex)}-${name.replace(/[^a-z0-9-]/gu, toHex)}`;
  if (token.length <= LONGEST_TOKEN) return token;
  const hash = createHash("sha256").update(token).digest("hex").slice(0, HASH_LENGTH);
  return `${token.slice(0, LONGEST_TOKEN - HASH_LENGTH - 2)}__${hash}`;
}

const toHex = (character: string): string => Buffer.from(character).toString("hex").replace(/../g, "_$&");
