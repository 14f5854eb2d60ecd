import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { toDirectedGraph } from "@xstate/graph";
import { expect, test } from "vitest";
import { createMachine } from "xstate";

const run = async (...flags: string[]) =>
  (await promisify(execFile)(process.execPath, ["--import", "tsx", "examples/statechart.ts", ...flags]))
    .stdout;

test("leaving a state aborts the agent's tool, and the next state gets its answer", async () => {
  const lines = (await run()).trim().split("\n");
  expect(lines.filter((line) => !line.startsWith(" "))).toEqual(["researching", "guessing", "answered"]);
  expect(lines.filter((line) => line.startsWith(" "))).toEqual([
    "  The search has started.",
    "  The search was aborted.",
    "  Refunds take five days.",
  ]);
});

test("the machine's config, as JSON, still has each actor, guard and transition to draw", async () => {
  const { children } = toDirectedGraph(createMachine(JSON.parse(await run("--config"))));
  const drawn = children.map(({ stateNode, edges }) => [
    stateNode.key,
    stateNode.invoke.map(({ src }) => src),
    edges.map(({ transition, target }) => [transition.guard, target.key].filter(Boolean).join(" → ")).sort(),
  ]);
  expect(drawn).toEqual([
    ["researching", ["support"], ["escalated", "escalated", "guessing", "guessing", "isAnswered → answered"]],
    ["guessing", ["support"], ["escalated", "escalated", "isAnswered → answered"]],
    ["answered", [], []],
    ["escalated", [], []],
  ]);
});
