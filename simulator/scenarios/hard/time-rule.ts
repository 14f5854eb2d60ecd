import type { ScenarioEvent } from "../../episodes/scenario.ts";
import { atDock, THINKING_MS } from "./at-dock.ts";

const MINUTE = 60_000;

/** No text gives a time. Only the times that the transcript puts on the events tell which withdrawals count. */
export const timeRule = atDock("time-rule", ({ random }, dock) => {
  const minutes = random.int(3, 9);
  const lateCount = random.int(1, 4);
  const orders = dock.parcels(5).map((parcel, index) => ({
    parcel,
    late: index < lateCount,
    placed: random.int(10_000, 10 * MINUTE),
    margin: random.int(15_000, 2 * MINUTE),
  }));
  const closing = 22 * MINUTE;
  const note = (ms: number, content: string): ScenarioEvent => ({
    when: { ms },
    strategy: "record",
    source: "shop",
    content,
  });
  return {
    rule: `A withdrawal counts only if it comes within ${minutes} minutes of its order. Otherwise the order stands.`,
    task: "The shop will report orders and withdrawals. Dispatch nothing until I say that we are closing.",
    tools: [dock.dispatchTool(2000)],
    events: [
      ...orders.flatMap(({ parcel, late, placed, margin }) => [
        note(placed, `Order placed for ${parcel}.`),
        note(placed + minutes * MINUTE + (late ? margin : -margin), `Order withdrawn for ${parcel}.`),
      ]),
      { when: { ms: closing }, content: "We are closing. Dispatch each parcel whose order stands." },
    ],
    goal: () => dock.didOnly(orders.filter(({ late }) => late).map(({ parcel }) => parcel)),
    budget: { ms: closing + THINKING_MS, tokens: 8000 },
  };
});
