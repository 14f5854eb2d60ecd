import { table } from "../report/table.ts";
import { SUBJECTS } from "../subjects/catalog.ts";
import { ALL, type Scenario, variantsOf } from "./scenario.ts";

const HEAD = [
  "",
  "Goes on without the tool",
  "Transcript intact",
  "Late result delivered",
  "Tool's signal aborted",
];

const word = (holds: boolean): string => (holds ? "yes" : "**no**");

export const behaviour: Scenario = {
  subjects: ALL.filter((name) => SUBJECTS[name].family !== "bare"),
  async run({ lab, names }) {
    for (const name of names) await lab.warm(name);
    // Nothing is timed here, so the subjects need not take turns.
    const bySubject = names.map(async (name) => {
      const worker = await lab.warm(name);
      const found = [];
      for (const { variant, label } of variantsOf([name]))
        found.push({ label, ...(await worker.run("behaviour", { variant })) });
      return found;
    });
    const raw = (await Promise.all(bySubject)).flat();
    // Subjects that behave alike share a row.
    const alike = new Map<string, string[]>();
    for (const { label, prompt, legal, taskKept, callKnown, ...saw } of raw) {
      const delivery = prompt ? "yes" : "by waiting for it";
      const result = saw.resultAtOnce ? delivery : saw.resultEver ? "with the next message" : word(false);
      const cancel = saw.cancelledEver && !saw.cancelledAtOnce ? "later" : word(saw.cancelledAtOnce);
      const cells = [word(prompt), word(legal && taskKept && callKnown), result, cancel].join("|");
      alike.set(cells, [...(alike.get(cells) ?? []), label]);
    }
    const rows = [...alike].map(([cells, labels]) => [labels.join("; "), ...cells.split("|")]);
    return { markdown: table(HEAD, rows), raw };
  },
};
