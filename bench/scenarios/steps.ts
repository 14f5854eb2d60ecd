import { join } from "node:path";
import { figure, table } from "../report/table.ts";
import { SUBJECTS, type SubjectName, YARDSTICK } from "../subjects/catalog.ts";
import { mean, median } from "../workload.ts";
import { ALL, type Context, inTurns, type Report, type Scenario } from "./scenario.ts";

const SAMPLE_MS = 400;
const WAKING_MS = 600;
const PACED = { steps: 10, gapMs: 1 };
const PROFILE_MS = 8000;

type Load = "short" | "long" | "paced";

/** Each subject's samples, from one set of processes. */
type Heat = Map<SubjectName, Record<Load, number>[]>;

async function runHeat({ lab, names, rounds = 6 }: Context, length: number): Promise<Heat> {
  await lab.stopAll();
  for (const name of names) await (await lab.warm(name)).run("cpuPerStep", { ...PACED, ms: 3000 });
  return inTurns(names, rounds, async (name) => {
    const { run } = await lab.warm(name);
    // A process that has waited long for its turn is slower at first, so this sample is not kept.
    await run("cpuPerStep", { steps: 10, ms: WAKING_MS });
    return {
      short: await run("cpuPerStep", { steps: 10, ms: SAMPLE_MS }),
      paced: await run("cpuPerStep", { ...PACED, ms: SAMPLE_MS }),
      long: await run("cpuPerStep", { steps: length, ms: SAMPLE_MS }),
    };
  });
}

/** CPU per step in conversations of 10 steps, of `length`, and of 10 whose chunks come one at a time. */
export async function compareSteps(context: Context, length: number): Promise<Report> {
  const { names } = context;
  // Two processes that run the same code can differ by a tenth, for as long as they live.
  const heats: Heat[] = [];
  while (heats.length < context.heats) heats.push(await runHeat(context, length));

  // The mean, since a median would leave out the rounds that pay for a full garbage collection.
  const of = (name: SubjectName, load: Load): number[] =>
    heats.map((heat) => mean(heat.get(name)?.map((sample) => sample[load]) ?? []));
  const over = (tops: number[], bottoms: number[]): number[] =>
    tops.map((top, heat) => top / (bottoms[heat] ?? Number.NaN));
  function spread(ratios: number[]): string {
    const [least, middle, most] = [Math.min(...ratios), median(ratios), Math.max(...ratios)].map((each) =>
      figure(each, 2),
    );
    return ratios.length > 1 ? `${middle} (${least} to ${most})` : `${middle}`;
  }
  function ratio(name: SubjectName, load: Load): string {
    if (name === YARDSTICK) return "1";
    return names.includes(YARDSTICK) ? spread(over(of(name, load), of(YARDSTICK, load))) : "";
  }

  const long = figure(length);
  const values = Object.fromEntries(names.map((name) => [name, median(of(name, "short"))]));
  const rows = names.map((name) => [
    SUBJECTS[name].label,
    `${figure(median(of(name, "short")), 2)} ms`,
    ratio(name, "short"),
    ratio(name, "long"),
    ratio(name, "paced"),
    spread(over(of(name, "long"), of(name, "short"))),
  ]);
  return {
    markdown: table(
      ["", "CPU per step", "× bare loop", `× at ${long} steps`, "× when paced", `${long} steps over 10`],
      rows,
    ),
    raw: heats.map((heat) => Object.fromEntries(heat)),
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
