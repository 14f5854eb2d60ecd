import { readFileSync, writeFileSync } from "node:fs";
import { attempt } from "../../base/error.ts";
import { treeOf } from "./process-tree.ts";

const NICENESS = 10;
const INTERVAL_MS = 500;

/**
 * By their files in `/proc/<pid>`. The first makes a process the OOM killer's first choice. The second is the
 * niceness of its session: where Linux shares the processors out by session, a process's own counts only within it.
 */
const SETTINGS = Object.entries({ oom_score_adj: 1000, autogroup: NICENESS });

/** It goes before a program on the host. */
export const NICE = ["/usr/bin/nice", "-n", `${NICENESS}`];

/** The first steps inside. With these limits no process can lower its niceness, or get a real-time priority. */
export const STAY_LOW = `
ulimit -e 0 -r 0 || exit
${SETTINGS.map(([file, value]) => `echo ${value} 2>/dev/null >/proc/self/${file}`).join("\n")}
`;

/**
 * No limit guards `SETTINGS`: a process may change them, a new session starts at 0, and Linux refuses to change a
 * session's niceness within 100 ms of any other's. So this sets them again, until the function that it returns is called.
 */
export function keepLow(root: number): () => void {
  const timer = setInterval(() => {
    for (const pid of treeOf(root)) {
      for (const [file, value] of SETTINGS) {
        const path = `/proc/${pid}/${file}`;
        attempt(() => {
          if (Number(/-?\d+$/m.exec(readFileSync(path, "utf8"))) < value) writeFileSync(path, `${value}`);
        });
      }
    }
  }, INTERVAL_MS).unref();
  return () => clearInterval(timer);
}
