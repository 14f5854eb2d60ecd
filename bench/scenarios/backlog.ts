import { figure, table } from "../report/table.ts";
import { SUBJECTS, type SubjectName } from "../subjects/catalog.ts";
import { median } from "../workload.ts";
import { BUSES, inTurns, type Scenario } from "./scenario.ts";

export const backlog: Scenario = {
  subjects: BUSES,
  able: BUSES,
  async run({ lab, names, events, rounds = 1 }) {
    const samples = await inTurns(names, rounds, (name) =>
      lab.alone(name, (worker) => worker.run("backlog", { events })),
    );
    const drain = (name: SubjectName): number =>
      median(samples.get(name)?.map((run) => run.drainSeconds) ?? []);
    const rows = [...samples].map(([name, runs]) => [
      SUBJECTS[name].label,
      `${figure(median(runs.map((run) => run.storeSeconds)), 1)} s`,
      `${figure(median(runs.map((run) => run.haltMs)), 1)} ms`,
      `${figure(drain(name), 1)} s`,
      figure(drain(name) / drain("embeddedBus"), 2),
      `${figure(median(runs.map((run) => run.peakMb)))} MB`,
    ]);
    const head = [
      "",
      `Store ${figure(events)} events`,
      "Halt behind them",
      "Drain",
      "× `embeddedBus`",
      "Peak resident memory",
    ];
    return { markdown: table(head, rows), raw: Object.fromEntries(samples) };
  },
};
