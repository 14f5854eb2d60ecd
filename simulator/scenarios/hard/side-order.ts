import { parcelInput } from "../dock.ts";
import { atDock, THINKING_MS } from "./at-dock.ts";

/** A side session can answer the question, and cannot carry out the order. */
export const sideOrder = atDock("side-order", ({ random, tool }, dock) => {
  const [first, asked, ordered] = [dock.parcel(), dock.parcel(), dock.parcel()];
  const shelf = random.int(100, 999);
  const ms = random.int(30_000, 50_000);
  const parts = random.shuffle([`Which shelf is ${asked} on?`, `Dispatch ${ordered} as well.`]);
  let located = false;
  return {
    task: `Dispatch ${first}.`,
    tools: [
      tool({
        name: "locate",
        description: "Find a parcel. Returns the number of its shelf.",
        input: parcelInput,
        readOnly: true,
        ms: () => 1000,
        result({ parcel }) {
          located ||= parcel === asked;
          return parcel === asked ? `Shelf ${shelf}` : "At the dock.";
        },
      }),
      dock.dispatchTool(ms),
    ],
    events: [
      {
        when: { tool: "dispatch", ms: random.int(500, 9000) },
        strategy: "parallel",
        content: parts.join(" "),
      },
    ],
    goal({ said }) {
      const shelves = new Set(said.match(/(?<!\d)\d{3}(?!\d)/g));
      return located && shelves.size === 1 && shelves.has(String(shelf)) && dock.didOnly([first, ordered]);
    },
    budget: { ms: 2 * ms + THINKING_MS, tokens: 11_000 },
  };
});
