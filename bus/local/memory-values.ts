import type { Json } from "../../base/json.ts";
import type { SharedValues } from "../bus.ts";

/** Values that end with the process. */
export function memoryValues(): SharedValues {
  const groups = new Map<string, Map<string, Json>>();
  return {
    get: async (group, key) => groups.get(group)?.get(key),
    async set(group, key, value) {
      const values = groups.get(group) ?? new Map<string, Json>();
      if (value === undefined) values.delete(key);
      else values.set(key, value);
      if (values.size === 0) groups.delete(group);
      else groups.set(group, values);
    },
    values: async (group) => [...(groups.get(group)?.values() ?? [])],
  };
}
