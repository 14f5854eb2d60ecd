import { z } from "zod";
import { type Address, type AgentKey, addressOf, keyOf, kindOf, kindSchema } from "../base/address.ts";
import { passes, readRequest } from "../base/validation.ts";
import { type AgentState, stateSchema } from "../machines/context.ts";
import { replayOrSalvage } from "../machines/journal/salvage.ts";
import { type Need, needSchema, type Overview, overviewOf } from "../machines/needs.ts";
import type { BusConnection } from "./bus.ts";
import { keyword } from "./envelope.ts";

/** The options of `find`. An agent must match all that are given. */
export interface FindOptions {
  /** Default: every kind on the bus. */
  kind?: string | null | undefined;
  /** The start of its name. A sub-agent's name starts with its parent's. */
  prefix?: string | null | undefined;
  state?: AgentState | null | undefined;
  need?: Need | null | undefined;
  /** The most agents on a page, up to 1,000. Default: 100. */
  limit?: number | null | undefined;
  /** The `next` of the page before. */
  after?: string | null | undefined;
}

/** An agent as its journal last had it. */
export interface FoundAgent {
  address: Address;
  state: AgentState;
  /** A sub-agent's approvals and questions count for its ancestors too. */
  needs: Need[];
  parent?: Address;
}

/** A page of `find`, by kind and name. */
export interface FoundAgents {
  agents: FoundAgent[];
  /** Present unless this is the last page. Go by this, since a page before the last may be short. */
  next?: string;
}

/** A page ends early when so many agents have been read in vain, so that no search takes long. */
const MOST_MISSES = 2000;
const READS_AT_ONCE = 64;

const toCursor = (key: AgentKey): string => Buffer.from(key).toString("base64url");
const fromCursor = (cursor: string) => Buffer.from(cursor, "base64url").toString() as AgentKey;
const isCursor = (text: string): boolean =>
  toCursor(fromCursor(text)) === text && /^[\w-]+\.\S+$/.test(fromCursor(text));

const prefixOf = (kind: string, name: string | null | undefined): AgentKey =>
  name ? keyOf({ kind, name }) : `${kind}.`;

const optionsSchema = z.strictObject({
  kind: kindSchema.nullish(),
  prefix: z
    .string()
    .superRefine(passes((name) => prefixOf("any", name)))
    .nullish(),
  state: keyword(stateSchema.nullish()).optional(),
  need: keyword(needSchema.nullish()).optional(),
  limit: z.int().min(1).max(1000).nullish(),
  after: z.string().refine(isCursor, "expected the `next` of an earlier page").nullish(),
});
type Search = z.infer<typeof optionsSchema>;

/** It reads the bus's lists and the ends of journals, so it needs no worker and loads no agent. */
export async function findAgents(bus: BusConnection, options?: FindOptions): Promise<FoundAgents> {
  const search = readRequest(optionsSchema, options ?? {});
  const { state, need } = search;
  const limit = search.limit ?? 100;
  const agents: FoundAgent[] = [];
  let misses = 0;
  let last: AgentKey | undefined;
  // One more than a page is read, so that the last page has no `next`.
  for await (const [key, found] of readEach(bus, candidates(bus, search), limit + 1)) {
    const matches = found && (!state || found.state === state) && (!need || found.needs.includes(need));
    if (last && (matches ? agents.length === limit : ++misses > MOST_MISSES))
      return { agents, next: toCursor(last) };
    if (matches) agents.push({ address: addressOf(key), ...found } as FoundAgent);
    last = key;
  }
  return { agents };
}

async function* candidates(bus: BusConnection, search: Search): AsyncGenerator<AgentKey> {
  const list = search.need ?? (search.state && search.state !== "idle" ? "active" : "all");
  const cursor = search.after ? fromCursor(search.after) : undefined;
  for (const kind of search.kind ? [search.kind] : (await bus.kinds()).sort()) {
    if (cursor && kind < kindOf(cursor)) continue;
    if (list !== "all" && !(await bus.catalog.isComplete(kind))) await markOlderAgents(bus, kind);
    const after = cursor && kind === kindOf(cursor) ? cursor : undefined;
    yield* bus.catalog.keys(list, { prefix: prefixOf(kind, search.prefix), after });
  }
}

/** Gives an earlier release's agents their marks, once for each kind. It only adds, so owners may write meanwhile. */
async function markOlderAgents(bus: BusConnection, kind: string): Promise<void> {
  const { catalog } = bus;
  for await (const [key, found] of readEach(bus, catalog.keys("all", { prefix: `${kind}.` }))) {
    const marks = found ? [...found.needs, ...(found.state === "idle" ? [] : ["paused" as const])] : [];
    if (marks.length > 0) await catalog.mark(key, marks);
  }
  await catalog.complete(kind);
}

/** Reads a few agents at once, and gives them in order. The first batch is no larger than `expected`. */
async function* readEach(
  bus: BusConnection,
  keys: AsyncIterable<AgentKey>,
  expected = READS_AT_ONCE,
): AsyncGenerator<readonly [AgentKey, Overview | undefined]> {
  const batch: AgentKey[] = [];
  const read = () => Promise.all(batch.splice(0).map(async (key) => [key, await readOne(bus, key)] as const));
  let size = Math.min(expected, READS_AT_ONCE);
  for await (const key of keys) {
    if (batch.push(key) < size) continue;
    yield* await read();
    size = READS_AT_ONCE;
  }
  yield* await read();
}

async function readOne(bus: BusConnection, agent: AgentKey): Promise<Overview | undefined> {
  const { listed, overview } = await bus.catalog.newest(agent);
  if (!listed || overview) return listed ? overview : undefined;
  // An earlier release wrote it, or its last entry cannot be read.
  const restored = replayOrSalvage(await bus.journal(agent), 1);
  return restored.context.created ? overviewOf(restored, false) : undefined;
}
