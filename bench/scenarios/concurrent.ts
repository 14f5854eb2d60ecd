import { figure, table } from "../report/table.ts";
import { SUBJECTS, YARDSTICK } from "../subjects/catalog.ts";
import { median } from "../workload.ts";
import { ALL, type Context, inTurns, type Report, type Scenario } from "./scenario.ts";

export async function compareCrowds({ lab, names, rounds = 1 }: Context, agents: number): Promise<Report> {
  const samples = await inTurns(names, rounds, (name) =>
    lab.alone(name, async (worker) => {
      await worker.run("warmUp", { steps: 50 });
      return { ...(await worker.run("crowd", { agents })), serverMb: worker.serverUsage().peakMb };
    }),
  );
  const medians = (key: "seconds" | "peakMb" | "serverMb") =>
    Object.fromEntries([...samples].map(([name, runs]) => [name, median(runs.map((run) => run[key]))]));
  const [seconds, peakMb, serverMb] = [medians("seconds"), medians("peakMb"), medians("serverMb")];
  const title = `${figure(agents)} agents at once`;
  const rows = names.map((name) => [
    SUBJECTS[name].label,
    `${figure(seconds[name] ?? Number.NaN, 1)} s`,
    figure((seconds[name] ?? Number.NaN) / (seconds[YARDSTICK] ?? Number.NaN), 2),
    `${figure(peakMb[name] ?? Number.NaN)} MB`,
    serverMb[name] ? `${figure(serverMb[name])} MB` : "",
  ]);
  return {
    markdown: table(["", title, "× bare loop", "Peak memory", "Its server's"], rows),
    raw: Object.fromEntries(samples),
    panels: [
      { title, unit: "seconds", digits: 1, values: seconds },
      { title, unit: "peak MB", digits: 0, values: peakMb },
    ],
  };
}

export const concurrent: Scenario = { subjects: ALL, run: (context) => compareCrowds(context, 500) };
