import { z } from "zod";
import { jsonValue } from "../base/json.ts";

const itemSchema = z.looseObject({ id: z.string() });
type Item = { id: string };

/** The change between two contexts, field by field. A list changes by its items, which all have ids. */
export const patchSchema = z.record(
  z.string(),
  z.union([z.object({ drop: z.array(z.string()), put: z.array(itemSchema) }), z.object({ set: jsonValue })]),
);
export type Patch = Record<string, { drop: string[]; put: Item[] } | { set: unknown }>;

/** Contexts are immutable, so whatever is the same object has not changed. */
export function diff<Context extends object>(before: Context, after: Context): Patch {
  const patch: Patch = {};
  for (const field in before) {
    const old: unknown = before[field];
    const value: unknown = after[field];
    if (value === old) continue;
    const change = Array.isArray(value) ? diffList(old as Item[], value) : { set: value };
    if ("set" in change || change.drop.length + change.put.length > 0) patch[field] = change;
  }
  return patch;
}

function diffList(before: readonly Item[], after: readonly Item[]): { drop: string[]; put: Item[] } {
  const drop: string[] = [];
  const put: Item[] = [];
  let matched = 0;
  for (const old of before) {
    const item = after[matched];
    if (item?.id !== old.id) drop.push(old.id);
    else {
      if (item !== old) put.push(item);
      matched++;
    }
  }
  return { drop, put: put.concat(after.slice(matched)) };
}

/** Applies patches in order, in time that grows with their size and not with that of the lists. */
export function applyPatches(context: object, patches: readonly Patch[]): Record<string, unknown> {
  const result: Record<string, unknown> = { ...context };
  const lists = new Map<string, Map<string, Item>>();
  for (const [field, change] of patches.flatMap((patch) => Object.entries(patch))) {
    if ("set" in change) {
      result[field] = change.set;
      continue;
    }
    const list = lists.get(field) ?? new Map((result[field] as Item[]).map((item) => [item.id, item]));
    lists.set(field, list);
    for (const id of change.drop) list.delete(id);
    for (const item of change.put) list.set(item.id, item);
  }
  for (const [field, list] of lists) result[field] = [...list.values()];
  return result;
}
