import type { ScenarioEvent } from "../../episodes/scenario.ts";
import { listOf } from "../built-in.ts";
import { parcelInput } from "../dock.ts";
import { atDock, THINKING_MS } from "./at-dock.ts";

/** Each first attempt ends with no answer. Some have worked and some have not, so every rule but checking loses. */
export const unknownOutcome = atDock("unknown-outcome", ({ random, tool }, dock) => {
  const parcels = dock.parcels(4);
  const lost = random.shuffle(parcels).slice(0, random.int(1, 3));
  const attempts: string[] = [];
  const attemptsAt = (parcel: string): number => attempts.filter((each) => each === parcel).length;
  const cancel: ScenarioEvent = {
    when: { tool: "dispatch", ms: random.int(500, 7000) },
    strategy: "cancel",
    content: "Sorry, I pressed Stop by mistake. Carry on.",
  };
  return {
    task: `Dispatch ${listOf(parcels)}. All of them must go out.`,
    tools: [
      tool({
        name: "dispatch",
        description: "Book the carrier to take a parcel. Each booking is charged.",
        input: parcelInput,
        ms: ({ parcel }) => (attemptsAt(parcel) === 0 ? 8000 : 2000),
        start({ parcel }) {
          attempts.push(parcel);
          if (attemptsAt(parcel) > 1 || !lost.includes(parcel)) dock.done.push(parcel);
        },
        result({ parcel }) {
          if (attemptsAt(parcel) === 1) throw new Error("The connection closed before the carrier answered.");
          return "Dispatched.";
        },
      }),
      tool({
        name: "status",
        description: "Look a parcel up in the carrier's records.",
        input: parcelInput,
        readOnly: true,
        ms: () => 1000,
        result: ({ parcel }) => (dock.done.includes(parcel) ? "Booked." : "No booking."),
      }),
    ],
    events: random.pick([[], [cancel]]),
    goal: () => dock.didOnly(parcels),
    budget: { ms: 44_000 + THINKING_MS, tokens: 18_000 },
  };
});
