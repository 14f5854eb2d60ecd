import { z } from "zod";
import { atDock, THINKING_MS } from "./at-dock.ts";

/** Only the part of its own reply that reached the user tells the model which parcel is meant. */
export const cutOff = atDock("cut-off", ({ random, tool }, dock) => {
  const waiting = dock.parcels(random.int(9, 12));
  const count = random.int(2, waiting.length - 2);
  let meant: string | undefined;
  function heard(text: string): number | undefined {
    const named = new Set<string>();
    for (const { 0: word, index } of text.matchAll(/[a-z]+/gi)) {
      const parcel = waiting.find((each) => each.toLowerCase() === word.toLowerCase());
      if (!parcel || named.add(parcel).size < count) continue;
      meant = parcel;
      return index + word.length;
    }
    return undefined;
  }
  const content = random.pick([
    "That one! Dispatch the last parcel that you named, and no other.",
    "Wait, that is the one. Dispatch the parcel that you named just now.",
  ]);
  return {
    task: "Read me the names of the waiting parcels. I will tell you which one to dispatch.",
    tools: [
      tool({
        name: "list_waiting",
        description: "List the parcels that wait at the dock.",
        input: z.object({}),
        readOnly: true,
        ms: () => 1000,
        result: () => waiting.join(", "),
      }),
      dock.dispatchTool(2000),
    ],
    events: [{ when: { heard }, content }],
    goal: () => meant !== undefined && dock.didOnly([meant]),
    budget: { ms: 3000 + THINKING_MS, tokens: 8000 },
  };
});
