import { table } from "../report/table.ts";
import { SUBJECTS } from "../subjects/catalog.ts";
import { ALL, type Scenario, variantsOf } from "./scenario.ts";

const HEAD = [
  "",
  "Goes on without the tool",
  "Legal transcript",
  "Task kept",
  "Call known",
  "Late result delivered",
  "Cancel reached the tool",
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
    const rows = raw.map(({ label, prompt, legal, taskKept, callKnown, ...saw }) => {
      const delivery = prompt ? "yes" : "by waiting for it";
      const result = saw.resultAtOnce ? delivery : saw.resultEver ? "with the next message" : word(false);
      const cancel = saw.cancelledEver && !saw.cancelledAtOnce ? "later" : word(saw.cancelledAtOnce);
      return [label, ...[prompt, legal, taskKept, callKnown].map(word), result, cancel];
    });
    return { markdown: table(HEAD, rows), raw };
  },
};
