import { beforeAll, describe, expect, test } from "vitest";
import { hasNats, NATS } from "../support/nats-server.ts";
import { runChaos } from "./chaos.ts";
import { judge } from "./checker.ts";

const LONG_MS = 300_000;

describe.skipIf(!hasNats)(`a short chaos run ${NATS}`, () => {
  let run;
  beforeAll(async () => {
    run = await runChaos({ seed: 1, nodes: 3, events: 1200, agents: 30, rounds: 5 });
  }, LONG_MS);

  test("through one fault of each kind passes the checker", () => {
    const { figures, faults } = judge(run.evidence);
    expect(Object.values(faults).flat()).toEqual([]);
    expect(run).toMatchObject({ drained: true, crashed: [] });
    expect(figures.acknowledged).toBe(1200);
    expect(Math.min(figures.halts, figures.children, figures.toolRuns)).toBeGreaterThan(0);
  });

  const inputOf = ({ outputs }, id) => outputs.find(({ body }) => body.type === "input" && body.id === id);
  test.each(
    Object.entries({
      lost: ({ acknowledged }) => acknowledged.push({ agent: "boss.a1", id: "never" }),
      doubled: (evidence) => Object.assign(inputOf(evidence, "e1-1").body, { id: "e1-0" }),
      reordered: ({ acknowledged }) => acknowledged.reverse(),
      forked: ({ journal }) => journal.push({ ...journal[0], seq: Number.MAX_SAFE_INTEGER }),
      ranTwice: ({ runs }) => runs.push(runs[0]),
      orphaned: ({ journal }) =>
        Object.assign(journal.findLast(({ agent }) => agent.startsWith("helper.")).body, { resting: false }),
    }),
  )("fails the checker once its evidence is altered to show: %s", (fault, alter) => {
    const evidence = structuredClone(run.evidence);
    alter(evidence);
    expect(judge(evidence).faults[fault]).not.toEqual([]);
  });

  test("without fencing forks a journal, and fails the checker", { timeout: LONG_MS }, async () => {
    const options = {
      nodes: 1,
      events: 900,
      agents: 30,
      rounds: 2,
      faults: ["freeze"],
      settleMs: 3000,
    };
    // A fork needs the others to take over during a freeze, which on a busy machine they may not.
    let forked = [];
    for (let seed = 1; seed <= 4 && forked.length === 0; seed++) {
      const { evidence } = await runChaos({ ...options, seed, fencing: false });
      ({ forked } = judge(evidence).faults);
    }
    expect(forked).not.toEqual([]);
  });
});
