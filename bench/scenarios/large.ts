import { YARDSTICK } from "../subjects/catalog.ts";
import { compareCrowds } from "./concurrent.ts";
import type { Scenario } from "./scenario.ts";
import { compareSteps } from "./steps.ts";

/** Ten times the usual sizes. */
export const large: Scenario = {
  subjects: [YARDSTICK, "memoryBus", "natsBus"],
  async run(context) {
    const steps = await compareSteps(
      { ...context, heats: 1, shortOnly: false, rounds: context.rounds ?? 3 },
      1000,
    );
    const crowds = await compareCrowds(context, 5000);
    return {
      markdown: `${steps.sections?.lengths}\n\n${crowds.markdown}`,
      raw: { steps: steps.raw, crowds: crowds.raw },
    };
  },
};
