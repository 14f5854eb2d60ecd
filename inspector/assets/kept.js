import { useLayoutEffect, useState } from "./ui.js";

/** @type {Map<string, unknown>} */
const values = new Map();
/** @type {Set<() => void>} */
const readers = new Set();

/**
 * As `useState`, but the value outlasts the component, and all who use its key share it.
 * @template Value
 * @param {string} key
 * @param {Value} initial
 * @returns {[Value, (change: (old: Value) => Value) => void]}
 */
export function useKept(key, initial) {
  const read = () => /** @type {Value} */ (values.has(key) ? values.get(key) : initial);
  const [, setSeen] = useState(() => values.get(key));
  useLayoutEffect(() => {
    const reader = () => setSeen(values.get(key));
    readers.add(reader);
    return () => void readers.delete(reader);
  }, [key]);
  return [
    read(),
    (change) => {
      values.set(key, change(read()));
      for (const reader of readers) reader();
    },
  ];
}
