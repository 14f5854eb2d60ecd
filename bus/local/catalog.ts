import { type AgentKey, kindOf } from "../../base/address.ts";
import { FORMAT } from "../../base/format.ts";
import { type Catalog, type KeyRange, type Mark, type MarkChanges, sortedWithin } from "../catalog.ts";
import type { Database, Operation } from "./database.ts";
import { readPages } from "./paging.ts";

const PRESENT = JSON.stringify({ v: FORMAT });

/** The record of a kind whose agents all have their marks. */
export const completeKind = (kind: string): Operation => ({
  key: `kinds ${kind}`,
  value: JSON.stringify({ v: FORMAT, marked: true }),
});

export const markOperations = (agent: AgentKey, changes: Omit<MarkChanges, "marks">): Operation[] => [
  ...changes.added.map((mark) => ({ key: `marks ${mark} ${agent}`, value: PRESENT })),
  ...changes.removed.map((mark) => ({ key: `marks ${mark} ${agent}` })),
];

interface Parts extends Pick<Catalog, "newest"> {
  write(operations: Operation[]): Promise<void>;
  busyAgents(kind: string): Promise<AgentKey[]>;
}

/** Each list is a range of keys. An agent's marks change in the same write as its journal. */
export function localCatalog(db: Database, { newest, write, busyAgents }: Parts): Catalog {
  async function* keysIn(table: "agents " | `marks ${Mark} `, range: KeyRange): AsyncGenerator<AgentKey> {
    const { prefix, after } = range;
    const isFirst = after === undefined || after < prefix;
    // A range leaves out its lower bound, which may be a whole name.
    if (isFirst && (await db.get(table + prefix))) yield prefix;
    const bounds = { gt: table + (isFirst ? prefix : after), lt: `${table}${kindOf(prefix)}/` };
    for await (const records of readPages(db, { ...bounds, keysOnly: true })) {
      for (const [key] of records) {
        if (!key.startsWith(prefix, table.length)) return;
        yield key.slice(table.length) as AgentKey;
      }
    }
  }

  async function* active(range: KeyRange): AsyncGenerator<AgentKey> {
    // In this order, since an agent is marked as paused when its last message leaves the inbox.
    const keys = await busyAgents(kindOf(range.prefix));
    for await (const key of keysIn("marks paused ", { prefix: range.prefix })) keys.push(key);
    yield* sortedWithin(keys, range);
  }

  return {
    keys: (list, range) =>
      list === "active" ? active(range) : keysIn(list === "all" ? "agents " : `marks ${list} `, range),
    newest,
    isComplete: async (kind) => JSON.parse((await db.get(`kinds ${kind}`)) ?? "{}").marked === true,
    mark: (agent, added) => write(markOperations(agent, { added, removed: [] })),
    complete: (kind) => write([completeKind(kind)]),
  };
}
