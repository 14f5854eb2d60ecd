import { figure, table } from "../report/table.ts";
import { SUBJECTS } from "../subjects/catalog.ts";
import { median } from "../workload.ts";
import { ALL, inTurns, type Scenario } from "./scenario.ts";

/** A durable peer's agents rest in its server, which this does not measure. */
const ABLE = ALL.filter((name) => SUBJECTS[name].family !== "peer" || !SUBJECTS[name].server);

export const memory: Scenario = {
  subjects: ABLE,
  able: ABLE,
  async run({ lab, names, rounds = 1 }) {
    const samples = await inTurns(names, rounds, async (name) =>
      (await lab.warm(name)).run("bytesAtRest", { agents: 300, ms: 2500 }),
    );
    const rows = [...samples].map(([name, runs]) => [
      SUBJECTS[name].label,
      `${figure(median(runs.map(({ bytes }) => bytes)) / 1024, 1)} KB`,
    ]);
    return {
      markdown: table(["", "Memory per agent at rest"], rows),
      raw: Object.fromEntries(samples),
    };
  },
};
