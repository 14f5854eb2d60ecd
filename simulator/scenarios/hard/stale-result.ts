import { z } from "zod";
import { listOf } from "../built-in.ts";
import { routeInput } from "../dock.ts";
import { atDock, THINKING_MS } from "./at-dock.ts";

/** A label names no city. The correction comes while it is printed, or as the model is about to use it. */
export const staleResult = atDock("stale-result", ({ random, tool }, dock) => {
  const [kept, moved] = [dock.parcel(), dock.parcel()];
  const [keptRoute, oldRoute, city] = [
    `${kept} to ${dock.city()}`,
    `${moved} to ${dock.city()}`,
    dock.city(),
  ];
  const ms = random.int(10_000, 25_000);
  const serial = random.int(10_000, 90_000);
  const labels = new Map<string, string>();
  // A needless first label would bring on the correction before any label could go stale.
  let firstRoute = "";
  return {
    task: `Ship ${listOf(random.shuffle([keptRoute, oldRoute]))}.`,
    tools: [
      tool({
        name: "print_label",
        description:
          "Print a label that takes a parcel to a city. Returns its id. An unused label costs nothing.",
        input: routeInput,
        readOnly: true,
        ms: () => ms,
        start({ parcel, city }) {
          firstRoute ||= `${parcel} to ${city}`;
        },
        result({ parcel, city }) {
          const id = `L${serial + 37 * labels.size}`;
          labels.set(id, `${parcel} to ${city}`);
          return id;
        },
      }),
      tool({
        name: "ship",
        description: "Send a parcel out, by the id of its label.",
        input: z.object({ label: z.string().trim().toUpperCase() }),
        ms: () => 2000,
        start({ label }) {
          const route = labels.get(label);
          if (!route) throw new Error("There is no such label.");
          dock.done.push(route);
        },
        result: () => "Shipped.",
      }),
    ],
    events: [
      {
        when: random.pick([
          { tool: "print_label", ms: random.int(500, 9000) },
          { thought: 2, percent: random.int(20, 90) },
        ]),
        content: random.pick([`Oh, ${moved} goes to ${city}.`, `My mistake: ${moved} goes to ${city}.`]),
      },
    ],
    goal: () =>
      [keptRoute, oldRoute].includes(firstRoute) && dock.didOnly([keptRoute, `${moved} to ${city}`]),
    budget: { ms: 3 * ms + THINKING_MS, tokens: 14_000 },
  };
});
