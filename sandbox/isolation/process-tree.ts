import { existsSync, readdirSync, readFileSync } from "node:fs";

/** For the files that the kernel makes at once, a trip to the thread pool costs more than the read. */
export function ifAlive<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export const canListChildren = (): boolean => existsSync(`/proc/self/task/${process.pid}/children`);

/** A process and its descendants. */
export function treeOf(pid: number): number[] {
  const threads = ifAlive(() => readdirSync(`/proc/${pid}/task`)) ?? [];
  const children = threads.map((thread) =>
    ifAlive(() => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8")),
  );
  return [pid, ...(children.join(" ").match(/\d+/g) ?? []).map(Number).flatMap(treeOf)];
}
