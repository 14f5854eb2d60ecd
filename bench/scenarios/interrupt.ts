import type { Miss } from "../probes/interrupt.ts";
import type { Panel } from "../report/plot.ts";
import { figure, table } from "../report/table.ts";
import { median, quantile } from "../workload.ts";
import { ALL, inTurns, type Scenario, variantsOf } from "./scenario.ts";

const WARM_UP = { trials: 100, ms: 1500 };
const SAMPLE = { trials: 20, ms: 600 };

export const interrupt: Scenario = {
  subjects: ALL,
  async run({ lab, names, rounds = 5 }) {
    const cases = variantsOf(names);
    const misses = new Map<string, Miss>();
    async function time({ name, variant, label }: (typeof cases)[number], size: typeof SAMPLE) {
      if (misses.has(label)) return [];
      const times = await (await lab.warm(name)).run("interruptTimes", { variant, ...size });
      if (typeof times !== "string") return times;
      misses.set(label, times);
      return [];
    }
    for (const each of cases) await time(each, WARM_UP);
    const samples = await inTurns(cases, rounds, (each) => time(each, SAMPLE));

    const values: Panel["values"] = {};
    const rows = [...samples].map(([{ name, label }, perRound]) => {
      const miss = misses.get(label);
      if (miss) return [label, miss, ""];
      const times = perRound.flat();
      values[name] = Math.min(values[name] ?? Number.POSITIVE_INFINITY, median(times));
      return [label, ...[0.5, 0.95].map((share) => `${figure(quantile(times, share), 2)} ms`)];
    });
    return {
      markdown: table(["", "Interrupt to next request, p50", "p95"], rows),
      raw: Object.fromEntries([...samples].map(([{ label }, times]) => [label, misses.get(label) ?? times])),
      panels: [{ title: "Interrupt to request", unit: "ms, best variant's p50", digits: 1, values }],
    };
  },
};
