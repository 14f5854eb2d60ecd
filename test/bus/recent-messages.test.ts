import fc from "fast-check";
import { expect, test } from "vitest";
import { RecentMessages } from "../../bus/local/recent-messages.ts";

test("recent messages are all that the store has after a place, or else are not given", () => {
  let given = 0;
  const move = fc.tuple(fc.constantFrom("add", "take", "start"), fc.nat(40));
  fc.assert(
    fc.property(fc.nat(3), fc.array(move, { size: "max", maxLength: 30 }), (stored, moves) => {
      const recent = new RecentMessages();
      for (const [verb, count] of moves) {
        if (verb === "start") recent.start(stored);
        else if (verb === "add") for (let n = 0; n < count; n++) recent.add({ body: [], seq: ++stored });
        else {
          const after = Math.max(stored - count, 0);
          const messages = recent.take(after);
          if (messages)
            expect(messages.map(({ seq }) => seq - after)).toEqual(
              Array.from({ length: stored - after }, (_, n) => n + 1),
            );
          if (messages?.length) given++;
        }
      }
    }),
    { seed: 1, numRuns: 500 },
  );
  expect(given).toBeGreaterThan(50);
});
