import { join } from "node:path";
import type { Worker } from "../lab.ts";
import { figure, table } from "../report/table.ts";
import { SUBJECTS, type SubjectName, YARDSTICK } from "../subjects/catalog.ts";
import { mean, median, type Plan } from "../workload.ts";
import { ALL, type Context, inTurns, type Report, type Scenario } from "./scenario.ts";

const SAMPLE_MS = 400;
const WAKING_MS = 600;
const SHORT = { steps: 10 };
const PACED = { steps: 10, gapMs: 1 };
const PROFILE_MS = 8000;

/** Milliseconds of CPU for each step: of the subject's process, and of that and its server together. */
interface Cost {
  own: number;
  total: number;
}

type Load = "short" | "long" | "paced";

/** Each subject's samples, from one set of processes. */
type Heat = Map<SubjectName, Partial<Record<Load, Cost>>[]>;

async function sample(worker: Worker, plan: Omit<Plan, "id">, ms = SAMPLE_MS): Promise<Cost> {
  const before = worker.serverUsage().cpuMs;
  const { cpuMs, steps } = await worker.run("cpuTime", { ...plan, ms });
  return { own: cpuMs / steps, total: (cpuMs + worker.serverUsage().cpuMs - before) / steps };
}

async function runHeat({ lab, names, shortOnly, rounds = 6 }: Context, length: number): Promise<Heat> {
  await lab.stopAll();
  for (const name of names) await sample(await lab.warm(name), PACED, 3000);
  return inTurns(names, rounds, async (name) => {
    const worker = await lab.warm(name);
    // A process that has waited long for its turn is slower at first, so this sample is not kept.
    await sample(worker, SHORT, WAKING_MS);
    const short = await sample(worker, SHORT);
    if (shortOnly) return { short };
    return { short, paced: await sample(worker, PACED), long: await sample(worker, { steps: length }) };
  });
}

/** CPU per step in conversations of 10 steps, of `length`, and of 10 whose chunks come one at a time. */
export async function compareSteps(context: Context, length: number): Promise<Report> {
  const { names } = context;
  // Two processes that run the same code can differ by a tenth, for as long as they live.
  const heats: Heat[] = [];
  while (heats.length < context.heats) heats.push(await runHeat(context, length));

  // The mean, since a median would leave out the rounds that pay for a full garbage collection.
  const of = (name: SubjectName, load: Load, part: keyof Cost = "own"): number[] =>
    heats.map((heat) => mean(heat.get(name)?.map((round) => round[load]?.[part] ?? Number.NaN) ?? []));
  const over = (tops: number[], bottoms: number[]): number[] =>
    tops.map((top, heat) => top / (bottoms[heat] ?? Number.NaN));
  function spread(ratios: number[]): string {
    const [least, middle, most] = [Math.min(...ratios), median(ratios), Math.max(...ratios)].map((each) =>
      figure(each, 2),
    );
    return ratios.length > 1 ? `${middle} (${least}–${most})` : `${middle}`;
  }
  function ratio(name: SubjectName, load: Load, part?: keyof Cost): string {
    if (name === YARDSTICK) return "1";
    return names.includes(YARDSTICK) ? spread(over(of(name, load, part), of(YARDSTICK, load))) : "";
  }
  const cost = (name: SubjectName, part: keyof Cost): string[] => [
    `${figure(median(of(name, "short", part)), 2)} ms`,
    ratio(name, "short", part),
  ];

  const costs = table(
    ["", "CPU per step", "× bare loop", "With its server", "× bare loop"],
    names.map((name) => [
      SUBJECTS[name].label,
      ...cost(name, "own"),
      ...(SUBJECTS[name].server ? cost(name, "total") : ["", ""]),
    ]),
  );
  const lengths = table(
    ["", `× bare loop at ${figure(length)} steps`, "× when paced"],
    names.map((name) => [SUBJECTS[name].label, ratio(name, "long"), ratio(name, "paced")]),
  );
  const values = Object.fromEntries(names.map((name) => [name, median(of(name, "short", "total"))]));
  return {
    markdown: costs,
    sections: context.shortOnly ? undefined : { lengths },
    raw: heats.map((heat) => Object.fromEntries(heat)),
    panels: [{ title: "CPU per step", unit: "ms, with its server", digits: 2, values }],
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
