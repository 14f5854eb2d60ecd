import { figure, table } from "../report/table.ts";
import { SUBJECTS } from "../subjects/catalog.ts";
import { median } from "../workload.ts";
import { BUSES, type Scenario } from "./scenario.ts";

const SPELLS = 30;
/** The most by which the median heap of the last third may exceed that of the middle third. */
const FLAT_MB = 1;

export const soak: Scenario = {
  subjects: ["embeddedBus", "natsBus"],
  able: BUSES,
  async run({ lab, names, minutes }) {
    for (const name of names) await lab.warm(name);
    // Nothing is timed here, so the buses soak side by side.
    const soaking = names.map(async (name) => {
      const worker = await lab.warm(name);
      const spells = [];
      while (spells.length < SPELLS)
        spells.push(await worker.run("soakSpell", { ms: (minutes * 60_000) / SPELLS }));
      const heaps = spells.map(({ heapMb }) => heapMb);
      const [middle, last] = [median(heaps.slice(SPELLS / 3, -SPELLS / 3)), median(heaps.slice(-SPELLS / 3))];
      return { name, spells, middle, last, flat: last - middle <= FLAT_MB };
    });
    const raw = await Promise.all(soaking);
    const rows = raw.map(({ name, spells, middle, last, flat }) => [
      SUBJECTS[name].label,
      figure(spells.reduce((sum, { agents }) => sum + agents, 0)),
      `${figure(middle, 1)} MB`,
      `${figure(last, 1)} MB`,
      flat ? "yes" : "**no**",
    ]);
    const grown = raw.filter(({ flat }) => !flat).map(({ name }) => name);
    return {
      markdown: table(["", `Agents in ${minutes} minutes`, "Heap, middle third", "Last third", "Flat"], rows),
      raw,
      failure: grown.length
        ? `The heap grew by more than ${FLAT_MB} MB on ${grown.join(" and ")}.`
        : undefined,
    };
  },
};
