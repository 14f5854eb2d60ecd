import type { Client } from "@modelcontextprotocol/client";
import { z } from "zod";
import { UNTIMED } from "./sdk.ts";

const MOST_PAGES = 1000;
const SHORTEST_LIFE_MS = 1000;
const DEFAULT_LIFE_MS = 60_000;

const pageSchema = z.object({
  tools: z.array(z.unknown()),
  nextCursor: z.string().nullish(),
  ttlMs: z.number().catch(DEFAULT_LIFE_MS),
});

export interface Listing {
  tools: unknown[];
  /** How long the list counts as current, unless the server announces a change. */
  lifeMs: number;
}

/** Reads every page of the server's tools. `timeout` is for each page. */
export async function listTools(client: Client, timeout: number): Promise<Listing> {
  const capability = client.getServerCapabilities()?.tools;
  if (!capability) return { tools: [], lifeMs: Number.POSITIVE_INFINITY };
  const pages: z.infer<typeof pageSchema>[] = [];
  const seen = new Set<string | undefined>();
  for (let cursor: string | undefined; !seen.has(cursor); ) {
    if (seen.add(cursor).size > MOST_PAGES)
      throw new Error(`Its list of tools has over ${MOST_PAGES} pages.`);
    const params = cursor === undefined ? {} : { cursor };
    const page = await client.request({ method: "tools/list", params }, pageSchema, {
      timeout: Math.min(timeout, UNTIMED),
    });
    pages.push(page);
    cursor = page.nextCursor ?? undefined;
  }
  const ttlMs = Math.min(...pages.map((page) => page.ttlMs));
  // Servers send 0 unless they are told otherwise, which says little if they also announce changes.
  const lifeMs = ttlMs <= 0 && capability.listChanged ? DEFAULT_LIFE_MS : Math.max(ttlMs, SHORTEST_LIFE_MS);
  return { tools: pages.flatMap(({ tools }) => tools), lifeMs };
}
