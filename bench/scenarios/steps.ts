import { join } from "node:path";
import { figure, table } from "../report/table.ts";
import { SUBJECTS, type SubjectName, YARDSTICK } from "../subjects/catalog.ts";
import { median, quantile } from "../workload.ts";
import { ALL, type Context, inTurns, type Report, type Scenario } from "./scenario.ts";

const SAMPLE_MS = 700;
const PROFILE_MS = 8000;

/** CPU per step in conversations of 10 steps, and of `length`. */
export async function compareSteps({ lab, names, rounds = 5 }: Context, length: number): Promise<Report> {
  for (const name of names) await lab.warm(name);
  const samples = await inTurns(names, rounds, async (name) => {
    const worker = await lab.warm(name);
    const short = await worker.run("cpuPerStep", { steps: 10, ms: SAMPLE_MS });
    return { short, long: await worker.run("cpuPerStep", { steps: length, ms: SAMPLE_MS }) };
  });

  const of = (name: SubjectName, size: "short" | "long") =>
    samples.get(name)?.map((each) => each[size]) ?? [];
  const over = (tops: number[], bottoms: number[]) =>
    tops.map((top, round) => top / (bottoms[round] ?? Number.NaN));
  function cells(name: SubjectName, size: "short" | "long"): string[] {
    const ratios = over(of(name, size), of(YARDSTICK, size));
    const [least, middle, most] = [0, 0.5, 1].map((share) => figure(quantile(ratios, share), 2));
    const ratio = name === YARDSTICK ? "1" : `${middle} (${least} to ${most})`;
    return [`${figure(median(of(name, size)), 2)} ms`, samples.has(YARDSTICK) ? ratio : ""];
  }

  const long = figure(length);
  const rows = names.map((name) => [
    SUBJECTS[name].label,
    ...cells(name, "short"),
    ...cells(name, "long"),
    figure(median(over(of(name, "long"), of(name, "short"))), 2),
  ]);
  const values = Object.fromEntries(names.map((name) => [name, median(of(name, "short"))]));
  return {
    markdown: table(
      ["", "CPU per step, 10 steps", "× bare loop", `${long} steps`, "× bare loop", `${long} over 10`],
      rows,
    ),
    raw: Object.fromEntries(samples),
    panels: [{ title: "CPU per step", unit: "ms, at 10 steps", digits: 2, values }],
  };
}

export const steps: Scenario = {
  subjects: ALL,
  async run(context) {
    const { lab, names, profileDir } = context;
    const report = await compareSteps(context, 100);
    if (!profileDir) return report;
    // In a pass of its own, since the profiler slows what it watches.
    for (const name of names.filter((each) => SUBJECTS[each].family === "safepoint")) {
      const file = join(profileDir, `${name}.cpuprofile`);
      await (await lab.warm(name)).run("profile", { file, ms: PROFILE_MS });
      console.error(`Wrote ${file}`);
    }
    return report;
  },
};
