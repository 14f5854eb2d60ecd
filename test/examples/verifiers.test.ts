import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { hardScenarios, runEpisode, strictServer } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { inRepo } from "../cli/project.ts";
import { hardPolicy } from "../simulator/hard-policies.ts";
import { tempDir } from "../support/harness.ts";
import { pythonFor } from "../support/python.ts";
import { sharedBuild } from "../support/shared-build.ts";

const python = pythonFor("verifiers");

const SEED = 5;
/** Each task gets two rollouts, as in a trainer's group. */
const ROLLOUTS = [
  { episode: 0, policy: "sound" },
  { episode: 0, policy: "ignores-the-cut" },
  { episode: 3, policy: "sound" },
  { episode: 3, policy: "uses-stale-results" },
];

/** Plays the rollouts' policies in turn. A turn with only the task in it begins the next. */
function inTurn() {
  let rollout = -1;
  return {
    generate(request) {
      // A purpose does not cross the wire.
      const purpose = request.instructions.startsWith("An assistant") ? "router" : "turn";
      if (purpose === "turn" && request.messages.length === 1) rollout++;
      return hardPolicy(ROLLOUTS[rollout].policy).generate({ ...request, purpose });
    },
  };
}

async function evaluate(server) {
  const home = tempDir();
  const flags = {
    model: "m",
    "client.base-url": server.baseURL,
    "env.taskset.seed": SEED,
    "env.agent.harness.id": "safepoint-episodes",
    "env.agent.harness.program": join(await sharedBuild(), "dist/cli/main.js"),
    "select.include.idx": JSON.stringify(["0", "3"]),
    "run.dir": "run",
  };
  const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const config = inRepo("examples/verifiers/eval.toml");
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  await promisify(execFile)(
    python.program("vf-eval"),
    ["@", config, ...args, "-n", "2", "-r", "2", "-c", "1", "--no-rich"],
    {
      cwd: home,
      signal: stop.signal,
      env: {
        PATH: process.env.PATH,
        HOME: home,
        PYTHONPATH: inRepo("examples/verifiers"),
        OPENAI_API_KEY: server.apiKey,
        // The harness must not let this choose the model.
        ANTHROPIC_MODEL: "claude-of-the-shell",
      },
    },
  );
  const lines = readFileSync(join(home, "outputs/run/traces.jsonl"), "utf8").trim().split("\n");
  return lines.flatMap((line) => JSON.parse(line).traces);
}

/** The prompt of each model call, read back from a trace's graph of messages. */
function promptsIn({ calls, nodes }) {
  const pathTo = (index) => (index == null ? [] : [...pathTo(nodes[index].parent), nodes[index].message]);
  return calls.map(({ node }) => pathTo(nodes[node].parent));
}

const gistOf = (messages) =>
  messages.map(({ role, content, tool_calls = [] }) => [
    role,
    content ?? "",
    ...tool_calls.map((call) => [call.id, (call.function ?? call).name, (call.function ?? call).arguments]),
  ]);

describe.runIf(python.available)(python.title, () => {
  test("verifiers records the runtime's own requests, and rewards the sound rollout of each group", async () => {
    const server = await strictServer({ models: { m: inTurn() } });
    onTestFinished(() => server.close());
    const traces = await evaluate(server);
    expect([server.rejections, traces.flatMap(({ errors }) => errors)]).toEqual([[], []]);
    expect(
      traces.map(({ info, rewards, metrics }) => [info.scenario, rewards.safepoint.score, metrics.goal]),
    ).toEqual([
      ["cut-off", 1, 1],
      ["cut-off", 0, 0],
      ["stale-result", 1, 1],
      ["stale-result", 0, 0],
    ]);

    for (const [index, { episode, policy }] of ROLLOUTS.entries()) {
      const model = hardPolicy(policy);
      const { messages, steps } = await runEpisode({ model, scenarios: hardScenarios, seed: SEED, episode });
      const prompts = steps.map(({ shared, rest }) => [...messages.slice(0, shared), ...rest]);
      expect(promptsIn(traces[index]).map(gistOf)).toEqual(prompts.map(gistOf));
      expect(steps.map(({ purpose }) => purpose)).toContain("router");
    }
  }, 180_000);
});
