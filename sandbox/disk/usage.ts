import { Account } from "./account.ts";
import { type Space, UNITS, type Unit } from "./space.ts";
import type { Writer } from "./writer.ts";

/** What this process knows of one agent's use of the disk. */
export class Usage {
  readonly accounts: Record<Unit, Account> = { bytes: new Account(), files: new Account() };
  readonly writers = new Set<Writer>();
  longest = 0;
  /** When it was last measured, if ever, and how long that took. */
  measured: { at: number; ms: number } | undefined;
  measuring: Promise<void> | undefined;
  /** It has added files while it had no room, so it may only remove them. */
  restricted = false;
}

/** Agents that share a folder. What one of them writes may count for any of them. */
export class Tree {
  readonly members = new Map<string, Usage>();
  /** The programs of all its members that can write. */
  writers = 0;
  /** When the disk last lost space while one of them ran. */
  lostAt = 0;
  #last: Record<Unit, Space> | undefined;

  /** Call it before `writers` changes, and often while there are any. */
  observe(space: Record<Unit, Space>): void {
    const last = (this.writers > 0 && this.#last) || space;
    for (const unit of UNITS) this.suspect(unit, last[unit].free - space[unit].free, space[unit]);
    this.#last = space;
  }

  suspect(unit: Unit, amount: number, space: Space): void {
    if (amount > 0) this.lostAt = performance.now();
    for (const { accounts } of this.members.values()) accounts[unit].suspect(amount, space);
  }
}

/** One that is forgotten is measured again when it is next used. */
const KEPT_TREES = 10_000;

/** By the folder that they share, and least recently used first. */
const trees = new Map<string, Tree>();

export function usageOf(path: string, shared: string): { tree: Tree; usage: Usage } {
  const tree = trees.get(shared) ?? new Tree();
  trees.delete(shared);
  for (const [key, { writers }] of trees) {
    if (trees.size < KEPT_TREES) break;
    if (writers === 0) trees.delete(key);
  }
  trees.set(shared, tree);
  const usage = tree.members.get(path) ?? new Usage();
  tree.members.set(path, usage);
  return { tree, usage };
}

export function forgetUsage(path: string, shared: string): void {
  const members = trees.get(shared)?.members;
  if (members?.delete(path) && members.size === 0) trees.delete(shared);
}
