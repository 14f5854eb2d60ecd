import { existsSync, readFileSync } from "node:fs";
import { SafepointError } from "safepoint";
import { builtInScenarios, hardScenarios, strictServer } from "safepoint/simulator";
import { expect, onTestFinished, test } from "vitest";
import { hardPolicy } from "../simulator/hard-policies.ts";
import { act, policy } from "../simulator/policies.ts";
import { until } from "../support/harness.ts";
import { useBuild } from "./project.ts";

const makeProject = useBuild();

async function setUp(model, options) {
  const server = await strictServer({ models: { m: model } });
  onTestFinished(() => server.close());
  const project = makeProject(options);
  const env = { OPENAI_BASE_URL: server.baseURL, OPENAI_API_KEY: server.apiKey };
  const start = (flags, more) => project.start(`eval --model m ${flags}`, { env: { ...env, ...more } });
  const read = (name) => readFileSync(project.path(name), "utf8");
  const lines = (name) =>
    read(name)
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { server, project, start, run: (flags) => start(flags).ended, read, lines };
}

test("scores a model through the openai client, and writes the same bytes at any concurrency", async () => {
  const { server, run, read, lines } = await setUp(policy("perfect"));
  const flags = "--episodes 6 --seed 5 --compare thinking";
  const [one, many] = await Promise.all([
    run(`${flags} --out a --concurrency 1`),
    run(`${flags} --out b --concurrency 12`),
  ]);
  expect([one.code, server.rejections]).toEqual([0, []]);
  expect([many.stdout, read("b")]).toEqual([one.stdout, read("a")]);
  expect(one.stdout).toMatch(/^mean \[95% interval\] +discard +continuous +difference$/m);
  expect(one.stdout).toMatch(/^reward +(1\.00 \[0\.61, 1\.00\] n=6 +){2}\+0\.00 \[-0\.35, \+0\.35\] n=6$/m);
  expect(one.stderr).toMatch(/\[#{30}\] 12\/12\n$/);
  expect(lines("a").map(({ v, setting, episode, reward }) => [v, setting, episode, reward])).toEqual(
    [0, 1, 2, 3, 4, 5].flatMap((episode) => ["discard", "continuous"].map((name) => [1, name, episode, 1])),
  );
  expect(lines("a").map(({ steps }) => steps.some(({ purpose }) => purpose === "ahead"))).toEqual(
    lines("a").map(({ setting, scenario }) => setting === "continuous" && scenario !== "out-of-order"),
  );
});

test("plays the hard scenarios after the basic ones, with the model as the router", async () => {
  const { server, run, lines } = await setUp({
    generate(request) {
      // A purpose does not cross the wire.
      const purpose = request.instructions.startsWith("An assistant") ? "router" : "turn";
      const isBasic = request.instructions.startsWith("You work the desk");
      return (isBasic ? policy("perfect") : hardPolicy("sound")).generate({ ...request, purpose });
    },
  });
  const { code, stdout } = await run("--episodes 13 --out a");
  expect([code, server.rejections]).toEqual([0, []]);
  expect(lines("a").map(({ scenario, reward }) => [scenario, reward])).toEqual(
    [...builtInScenarios, ...hardScenarios].map(({ name }) => [name, 1]),
  );
  expect(stdout).toMatch(/^goal met +1\.00 .* n=7\ntime budget +1\.00 .*\ntoken budget +1\.00 /m);
});

test("plays the same episodes again from --start, and bounds each reply with --max-tokens", async () => {
  const { server, run, lines } = await setUp(policy("perfect"));
  await run("--episodes 3 --out a");
  const before = server.requests.length;
  await run("--episodes 2 --start 1 --max-tokens 900 --out b");
  expect(lines("b")).toEqual(lines("a").slice(1));
  const bounds = server.requests.slice(before).map((body) => body.max_completion_tokens ?? body.max_tokens);
  expect(new Set(bounds)).toEqual(new Set([900]));
});

test("plays on after a call that is not strict JSON, whose repair loads a parser", async () => {
  const loose = { name: "trace", arguments: "{parcel: 'Alder'}" };
  const { run, lines } = await setUp(
    { generate: async ({ messages }) => ({ text: "Tracing.", calls: messages.length === 1 ? [loose] : [] }) },
    { files: { "under-tsx.ts": 'export { builtInScenarios } from "safepoint/simulator";' } },
  );
  await run("--scenarios under-tsx.ts --episodes 1 --out a");
  const [{ status, messages }] = lines("a");
  expect([status, messages[2]?.tool_calls[0].function.arguments]).toEqual(["finished", '{"parcel":"Alder"}']);
});

test("finds the gain of a model that needs the markers, in batches alone", async () => {
  const marked = ({ messages }) => messages.some(({ text }) => text.includes("[Unprocessed Event"));
  const { run } = await setUp({
    generate: async (request) => act(marked(request) ? "perfect" : "last-event-only", request),
  });
  const [{ settings, difference }] = (await run("--episodes 6 --compare markers --json")).json;
  expect(settings.map(({ name, measures }) => [name, measures.batch.mean === 1])).toEqual([
    ["markers-off", false],
    ["markers-on", true],
  ]);
  expect([difference.measures.batch.mean > 0.5, difference.scenarios.stop.mean]).toEqual([true, 0]);
});

test("compares placeholders with native late results, given openai 7", async () => {
  const files = {
    "seven.mjs": 'import { register } from "node:module"; register("./hook.mjs", import.meta.url);',
    "hook.mjs":
      'export const resolve = (name, from, next) => next(name.replace(/^openai\\b/, "openai7"), from);',
  };
  const { server, start, lines } = await setUp(policy("perfect"), { files });
  const { code, stderr } = await start("--suite basic --episodes 12 --compare native --out a", {
    NODE_OPTIONS: "--import ./seven.mjs",
  }).ended;
  expect([code, server.rejections], stderr).toEqual([0, []]);
  expect(new Set(lines("a").map(({ setting, reward }) => `${setting} ${reward}`))).toEqual(
    new Set(["placeholder 1", "native 1"]),
  );
  const isNative = ({ tools }) => tools.some((tool) => tool.async);
  expect(new Set(server.requests.map(isNative))).toEqual(new Set([false, true]));
});

test("scores a router instead, with --router", async () => {
  const { run, lines } = await setUp({ generate: async () => ({ text: "queue", calls: [] }) });
  const { code, json } = await run("--router --episodes 8 --out a --json");
  expect([code, json[0].model, lines("a").length]).toEqual([0, "m", 8]);
});

test("keeps a model's errors out of its scores, and gives up when all fail", async () => {
  const { run, lines } = await setUp({
    async generate(request) {
      if (request.messages[0].text.startsWith("Trace"))
        throw new SafepointError("model_rejected", "Filtered.");
      return act("perfect", request);
    },
  });
  const [some, all] = await Promise.all([
    run("--episodes 3 --out a --json"),
    run("--model unknown --episodes 500 --concurrency 1"),
  ]);
  expect(some.json[0].settings).toMatchObject([
    { scored: 2, errors: 1, measures: { reward: { mean: 1, n: 2 } } },
  ]);
  expect([some.code, lines("a").map(({ reward }) => reward)]).toEqual([1, [null, 1, 1]]);
  expect(some.stderr).toMatch(/failed in 1 of 3 episodes.*Filtered/);
  expect([all.code, all.stderr]).toEqual([1, expect.stringContaining("Stopped after 5 of 500")]);
});

test("Ctrl-C keeps each episode that had finished, though an earlier one had not", async () => {
  const { start, lines } = await setUp({
    generate: async (request) =>
      request.messages[0].text.startsWith("Trace") ? new Promise(() => {}) : act("perfect", request),
  });
  const command = start("--episodes 3 --out a --json");
  await until(() => command.stderr.includes("2/3"));
  const { code, json } = await command.kill("SIGINT");
  expect([code, json[0].complete, lines("a").map(({ episode }) => episode)]).toEqual([1, false, [1, 2]]);
});

test("plays the manual's own scenario from a file", async () => {
  const snippets = [...readFileSync("docs/reference/simulator.md", "utf8").matchAll(/^```ts\n(.*?)^```/gms)];
  const [, source] = snippets.find(([, code]) => code.includes("defineScenario({"));
  const { run, lines } = await setUp(
    {
      async generate({ messages }) {
        const said = messages.map(({ text }) => text).join("\n");
        if (messages.length === 1)
          return { text: "", calls: [{ name: "book", arguments: '{"city":"Oslo"}' }] };
        const codes = { Taxi: /taxi.*?(\w{3}-\d{4})/, Oslo: /Booked: (\w{3}-\d{4})/ };
        const found = Object.entries(codes).map(
          ([name, code]) => `${name}: ${code.exec(said)?.[1] ?? "not yet"}`,
        );
        return { text: found.join("\n"), calls: [] };
      },
    },
    { files: { "mine.ts": source } },
  );
  const { code } = await run("--scenarios mine.ts --episodes 2 --out a");
  expect([code, lines("a").map(({ scenario, reward }) => `${scenario} ${reward}`)]).toEqual([
    0,
    ["hotel 1", "hotel 1"],
  ]);
});

test("refuses bad input before it calls the model, and overwrites nothing", async () => {
  const broken = 'export default { name: "broken", build() { throw new Error("Oops."); } };';
  const files = { kept: "precious", "none.js": "export default 1;", "broken.js": broken };
  const { server, project, run, read } = await setUp(policy("perfect"), { files });
  const cases = [
    ["--out kept", 2, "kept already exists"],
    ["--router --out kept", 2, "kept already exists"],
    ["--compare native", 1, "openai"],
    ["--episodes 0", 2, "1 or more"],
    ["--data nowhere --seed 2 --out fresh", 1, "Cannot read nowhere"],
    ["--router --compare markers", 2, "cannot be used with"],
    ["--suite hard --scenarios none.js", 2, "cannot be used with"],
    ["--scenarios none.js", 1, "exports no scenarios"],
    ["--scenarios broken.js --out fresh", 1, "could not be built: Oops."],
  ];
  const ended = await Promise.all(cases.map(([flags]) => run(flags)));
  expect(ended.map(({ code, stderr }) => [code, stderr])).toEqual(
    cases.map(([, code, problem]) => [code, expect.stringContaining(problem)]),
  );
  expect([read("kept"), existsSync(project.path("fresh")), server.requests]).toEqual(["precious", false, []]);
});
