import { execFile } from "node:child_process";
import { copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { figure, table } from "../report/table.ts";
import { YARDSTICK } from "../subjects/catalog.ts";
import { median } from "../workload.ts";
import { inTurns, type Scenario } from "./scenario.ts";

const ROOT = join(import.meta.dirname, "../../..");
/** Inside the repository, so that the package finds its dependencies. */
const PACKAGE = join(ROOT, ".bench/package");
const LABELS = { openai: "`openai` 6", openai7: "`openai` 7", safepoint: "`safepoint`" };
type Specifier = keyof typeof LABELS;

const node = (args: string[], options: { cwd: string; env?: Record<string, string> }) =>
  promisify(execFile)(process.execPath, args, options);

/** From the source as it is now, since `dist/` may be older. */
async function build(): Promise<void> {
  await mkdir(PACKAGE, { recursive: true });
  await copyFile(join(ROOT, "package.json"), join(PACKAGE, "package.json"));
  await node(["--import=tsx", "scripts/build.ts", "--quick", `--into=${PACKAGE}`], { cwd: ROOT });
}

/** Milliseconds, in a new process. With no environment, it has no cache of compiled code. */
async function timeImport(specifier: Specifier): Promise<number> {
  const code = `const start = performance.now();
    await import("${specifier}");
    const ms = performance.now() - start;
    console.log(ms);`;
  return Number((await node(["--input-type=module", "--eval", code], { cwd: PACKAGE, env: {} })).stdout);
}

export const importing: Scenario = {
  subjects: [YARDSTICK, "memoryBus"],
  async run({ lab, rounds = 25 }) {
    await lab.stopAll();
    await build();
    const specifiers = Object.keys(LABELS) as Specifier[];
    // This round brings the files into the system's cache.
    await inTurns(specifiers, 1, timeImport);
    const samples = await inTurns(specifiers, rounds, timeImport);
    const msOf = (specifier: Specifier): number => median(samples.get(specifier) ?? []);
    const rows = specifiers.map((specifier) => [
      LABELS[specifier],
      `${figure(msOf(specifier))} ms`,
      figure(msOf(specifier) / msOf("openai"), 2),
      figure(msOf(specifier) / msOf("openai7"), 2),
    ]);
    return {
      markdown: table(["", "Import", "× `openai` 6", "× `openai` 7"], rows),
      raw: Object.fromEntries(samples),
    };
  },
};
