import fc from "fast-check";
import { expect, test } from "vitest";
import { CONTINUOUS_MOVES, movesWith, play } from "../support/interleave.ts";

const numRuns = Number(process.env.FUZZ_RUNS ?? 120);
const seed = Number(process.env.FUZZ_SEED ?? 1);
const tiny = { batchSize: 2, queueSize: 2, sideSessions: 1, stepsPerTurn: 3, sideSteps: 2 };

test.each([
  ["the default limits", {}],
  ["tiny limits", { limits: tiny }],
  ["continuous thinking", { thinking: "continuous" }],
  ["continuous thinking and tiny limits", { thinking: "continuous", limits: { ...tiny, aheadTokens: 12 } }],
])("random interleavings keep every promise under %s", { timeout: 1000 * numRuns }, async (_, mode) => {
  const stats = { starts: 0 };
  await fc.assert(
    fc.asyncProperty(movesWith(...(mode.thinking ? CONTINUOUS_MOVES : [])), (script) =>
      play(script, { ...mode, stats }),
    ),
    { seed, numRuns },
  );
  // The moves must really reach the gate, each way for an event to end, and each kind of kept thought.
  const reached = ["starts", "answered", "interrupted", "failed", "expired"];
  for (const count of mode.thinking ? [...reached, "resumed", "waited", "listened"] : reached) {
    expect(stats[count], count).toBeGreaterThan(5);
  }
});
