import { figure, table } from "../report/table.ts";
import { SUBJECTS } from "../subjects/catalog.ts";
import { median } from "../workload.ts";
import { ALL, type Context, inTurns, type Report, type Scenario } from "./scenario.ts";

export async function compareCrowds({ lab, names, rounds = 1 }: Context, agents: number): Promise<Report> {
  const samples = await inTurns(names, rounds, (name) =>
    lab.alone(name, async (worker) => {
      await worker.run("warmUp", { steps: 50 });
      return worker.run("crowd", { agents });
    }),
  );
  const medians = (key: "seconds" | "peakMb") =>
    Object.fromEntries([...samples].map(([name, runs]) => [name, median(runs.map((run) => run[key]))]));
  const [seconds, peakMb] = [medians("seconds"), medians("peakMb")];
  const title = `${figure(agents)} agents at once`;
  const rows = names.map((name) => [
    SUBJECTS[name].label,
    `${figure(seconds[name] ?? Number.NaN, 1)} s`,
    `${figure(peakMb[name] ?? Number.NaN)} MB`,
  ]);
  return {
    markdown: table(["", title, "Peak resident memory"], rows),
    raw: Object.fromEntries(samples),
    panels: [
      { title, unit: "seconds", digits: 1, values: seconds },
      { title, unit: "peak MB", digits: 0, values: peakMb },
    ],
  };
}

export const concurrent: Scenario = { subjects: ALL, run: (context) => compareCrowds(context, 500) };
