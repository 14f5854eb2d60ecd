// npm run bench:sandbox. The subjects take turns, so that a change in the machine's speed touches all alike.
// It times the whole tool, with its audit log, masking, disk quota and system-call filter. Most of the time goes on mounts.
// Root pays for a second bubblewrap, which hands over to `nobody`, and a network for starting `socat`.
import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { ToolContext } from "safepoint";
import { type SandboxOptions, sandboxTools } from "safepoint/sandbox";
import { machine } from "./process.ts";
import { quantile } from "./workload.ts";

const WARM_UP = 20;
const RUNS = 300;
const COMMAND = "echo hello";

const dir = await mkdtemp(join(tmpdir(), "safepoint-bench-"));
const address = { kind: "bench", name: "shell" };

function sandboxed(options: Omit<SandboxOptions, "dir">): () => Promise<unknown> {
  const tool = sandboxTools({ dir, ...options }).find(({ name }) => name === "run_shell");
  const context = {
    address,
    root: address,
    metadata: {},
    callId: "bench",
    signal: new AbortController().signal,
  };
  return async () =>
    tool?.run({ command: COMMAND }, { ...context, identity: async () => ({}) } as unknown as ToolContext);
}

const subjects = Object.entries({
  "bash on the host": async () => (await promisify(execFile)("bash", ["--norc", "-c", COMMAND])).stdout,
  run_shell: sandboxed({ credentials: { TOKEN: "a credential" } }),
  "run_shell with a network": sandboxed({ credentials: { TOKEN: "a credential" }, network: { allow: [] } }),
}).map(([name, run]) => ({ name, run, times: [] as number[] }));

try {
  for (let round = -WARM_UP; round < RUNS; round++) {
    for (const { name, run, times } of subjects) {
      const began = performance.now();
      const output = await run();
      if (round >= 0) times.push(performance.now() - began);
      if (!`${output}`.endsWith("hello\n")) throw new Error(`${name} gave: ${output}`);
    }
  }
} finally {
  await rm(dir, { recursive: true });
}

const bare = quantile(subjects[0]?.times ?? [], 0.5);
console.log(`${machine}, ${process.getuid?.() === 0 ? "as root" : "not as root"}\n`);
console.log("| | p50 / p95 | Added, at p50 |\n|---|---|---|");
for (const { name, times } of subjects) {
  const [p50 = 0, p95 = 0] = [0.5, 0.95].map((share) => quantile(times, share));
  console.log(`| ${name} | ${p50.toFixed(1)} / ${p95.toFixed(1)} ms | ${(p50 - bare).toFixed(1)} ms |`);
}
