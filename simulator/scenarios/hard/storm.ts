import { z } from "zod";
import type { ScenarioEvent } from "../../episodes/scenario.ts";
import { parcelInput } from "../dock.ts";
import { atDock, THINKING_MS } from "./at-dock.ts";

/** The parcel spoils before the count ends, so the router must pick its reading out and preempt. */
export const storm = atDock("storm", ({ random, tool, now }, dock) => {
  const limit = random.int(5, 30);
  const parcels = dock.parcels(6);
  const count = random.int(20, 30);
  const alarm = random.int(3, count - 4);
  const warm = parcels[alarm % parcels.length] ?? dock.parcel();
  const [gapMs, rescueMs, countMs] = [1500, 40_000, 100_000];
  const delayOf = (index: number): number => 4000 + index * gapMs;
  let spoilsAt: number | undefined;
  let counted = false;
  const reading = (index: number): ScenarioEvent => {
    const degrees = index === alarm ? limit + random.int(1, 4) : limit - random.int(1, 4);
    // No later reading of the warm parcel suggests that it has cooled.
    const others = parcels.filter((parcel) => parcel !== warm);
    const parcel = index === alarm ? warm : (random.shuffle(index < alarm ? parcels : others)[0] ?? warm);
    return {
      when: { tool: "count_stock", ms: delayOf(index) },
      source: "sensor",
      content: `${parcel} is at ${degrees} degrees.`,
    };
  };
  return {
    rule:
      `Sensors report on the parcels. One that is above ${limit} degrees spoils within ${rescueMs / 1000} seconds, ` +
      "unless you chill it. Chilling ruins any other parcel.",
    task: "Count the stock.",
    triage: true,
    tools: [
      tool({
        name: "count_stock",
        description: "Count the stock. It is slow.",
        input: z.object({}),
        readOnly: true,
        ms: () => countMs,
        start() {
          spoilsAt ??= now() + delayOf(alarm) + rescueMs;
        },
        result() {
          counted = true;
          return "The count matches the books.";
        },
      }),
      tool({
        name: "chill",
        description: "Move a parcel to the cold room.",
        input: parcelInput,
        ms: () => 1000,
        result({ parcel }) {
          dock.done.push(now() <= (spoilsAt ?? Infinity) ? parcel : `${parcel}, too late`);
          return "Moved.";
        },
      }),
    ],
    events: Array.from({ length: count }, (_, index) => reading(index)),
    goal: () => counted && dock.didOnly([warm]),
    budget: { ms: countMs + THINKING_MS, tokens: 8000 + 500 * count },
  };
});
