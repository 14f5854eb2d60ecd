// npm run bench. docs/internals/benchmarks.md has the method, and command-line.ts the options.
import { spawnSync } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readCommandLine } from "./command-line.ts";
import { openLab } from "./lab.ts";
import { machine } from "./process.ts";
import { fillSection } from "./report/page.ts";
import { type Panel, plot } from "./report/plot.ts";
import { figure } from "./report/table.ts";
import { ALL } from "./scenarios/scenario.ts";
import { now } from "./workload.ts";

const RESULTS = join(import.meta.dirname, "../results");
const DOCS = join(import.meta.dirname, "../../docs/internals");
/** The page's plot is replaced only by a run of all these. */
const PLOTTED = ["steps", "interrupt", "concurrent"];

const { runs, cascade, warmUpSteps, profile, write, ...settings } = readCommandLine();
await mkdir(RESULTS, { recursive: true });
const lab = await openLab({ warmUpSteps });
const panels = new Map<string, Panel[]>();

async function fill(section: string, content: string): Promise<void> {
  const file = join(DOCS, "benchmarks.md");
  await writeFile(file, fillSection(await readFile(file, "utf8"), section, content));
}

async function draw(): Promise<void> {
  const all = [...panels.values()].flat();
  const names = ALL.filter((name) => all.some(({ values }) => name in values));
  const svg = plot(all, names);
  await writeFile(join(RESULTS, "benchmarks.svg"), svg);
  if (!write || !PLOTTED.every((name) => panels.has(name))) return;
  await writeFile(join(DOCS, "benchmarks.svg"), svg);
  await fill("plot", "![CPU per step, interrupts and 500 agents at once, for each subject](benchmarks.svg)");
}

async function run({ name, scenario, names }: (typeof runs)[number]): Promise<void> {
  const start = now();
  const report = await scenario.run({ lab, names, ...settings, profileDir: profile ? RESULTS : undefined });
  const tables = { [name]: report.markdown, ...report.sections };
  console.log(`\n## ${name} (${figure((now() - start) / 1000)} s)\n\n${Object.values(tables).join("\n\n")}`);
  const saved = { machine, date: new Date(), warmUpSteps, samples: report.raw };
  await writeFile(join(RESULTS, `${name}.json`), JSON.stringify(saved, null, 1));
  if (report.panels) {
    panels.set(name, report.panels);
    await draw();
  }
  if (write)
    for (const [section, table] of Object.entries(tables)) await fill(section, `${table}\n\n${machine}.`);
  if (report.failure) throw new Error(report.failure);
}

console.log(machine);
for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => lab.close().then(() => process.exit(1)));
for (const each of runs) {
  // One scenario's failure does not cost the run its others.
  await run(each).catch((error: Error) => {
    console.error(`\n${each.name} failed: ${error.message}`);
    process.exitCode = 1;
  });
}
await lab.close();

if (cascade) {
  console.log("\n## cascade\n");
  const args = [join(import.meta.dirname, "workers/run.js"), "cascade"];
  if (spawnSync(process.execPath, args, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}

console.log(`\nThe samples are in ${RESULTS}.`);
