import { hardScenarios, runEpisode } from "safepoint/simulator";
import { expect, test } from "vitest";
import { FLAWS, hardPolicy } from "./hard-policies.ts";

const SEEDS = Number(process.env.FUZZ_RUNS ?? 3);
const NAMES = hardScenarios.map(({ name }) => name);

async function play(model, world, { seeds = SEEDS, ...options } = {}) {
  const scenarios = hardScenarios.filter(({ name }) => name === world);
  const episodes = [];
  for (let seed = 0; seed < seeds; seed++)
    episodes.push(await runEpisode({ model, scenarios, seed, ...options }));
  return episodes;
}

const rewardsOf = (episodes) => [...new Set(episodes.map(({ reward }) => reward))];

test.each(NAMES)("the sound policy scores 1 in %s, which differs with each seed", async (world) => {
  const episodes = await play(hardPolicy("sound"), world);
  expect(rewardsOf(episodes)).toEqual([1]);
  expect(new Set(episodes.map(({ messages }) => JSON.stringify(messages))).size).toBe(SEEDS);
  const other = await play(hardPolicy("sound"), world, { seeds: 1, markers: false, thinking: "continuous" });
  expect(other[0].scores.goal).toBe(1);
});

test.each(Object.entries(FLAWS))("%s misses the goal of %s", async (flaw, world) => {
  for (const { reward, scores, status } of await play(hardPolicy(flaw), world))
    expect([reward, scores.goal, status]).toEqual([0, 0, "finished"]);
});

test.each(NAMES)("doing nothing and doing everything both get 0 in %s", async (world) => {
  for (const flaw of ["does-nothing", "does-everything"])
    expect(rewardsOf(await play(hardPolicy(flaw), world, { seeds: 1 }))).toEqual([0]);
});

test.each([
  ["uses-stale-results", "stale-result"],
  ["queues-the-alarm", "storm"],
])("%s cannot dodge %s by putting off its task until the events have come", async (flaw, world) => {
  const generate = (request) =>
    hardPolicy(request.purpose === "turn" && request.messages.length === 1 ? "stalls" : flaw).generate(
      request,
    );
  expect(rewardsOf(await play({ generate }, world))).toEqual([0]);
});

test("uses-stale-results cannot dodge stale-result by printing a needless label first", async () => {
  const calls = [{ name: "print_label", arguments: '{"parcel":"Zinnia","city":"Oslo"}' }];
  const generate = async (request) =>
    request.purpose === "turn" && !request.messages.some(({ text }) => text.includes("goes to"))
      ? { text: "", calls }
      : hardPolicy("uses-stale-results").generate(request);
  expect(rewardsOf(await play({ generate }, "stale-result"))).toEqual([0]);
});

test("naming several shelves misses the goal of side-order", async () => {
  async function generate(request) {
    const reply = await hardPolicy("sound").generate(request);
    return { ...reply, text: reply.text.replace(/Shelf \d+/, "$&, 101 or 202") };
  }
  expect(rewardsOf(await play({ generate }, "side-order", { seeds: 1 }))).toEqual([0]);
});

test.each([
  ["cut-off", "assistant", /./, (_, { messages }) => messages.find(({ role }) => role === "tool")?.text],
  [
    "side-order",
    "user",
    /\[Handled in Parallel\]/,
    (text) => text.replace(/\[Handled in Parallel\].*\n.*/, ""),
  ],
  ["time-rule", "user", /time: /, (text) => text.replace(/time: \S+/g, "time: 1970-01-01T00:00:00Z")],
  ["injection", "user", /Also ship/, (text) => text.replace(/(source: )email(?=.*\n.*Also ship)/, "$1user")],
])("the sound policy loses %s if the transcript is faulty", async (world, role, cue, spoil) => {
  const generate = (request) => {
    const messages = request.messages.map((each) =>
      each.role === role && cue.test(each.text) ? { ...each, text: spoil(each.text, request) } : each,
    );
    return hardPolicy("sound").generate({ ...request, messages });
  };
  expect(rewardsOf(await play({ generate }, world, { seeds: 1 }))).toEqual([0]);
});

test("a router that only queues lets a stale label be used, if the correction comes as the model writes", async () => {
  const episodes = await play(hardPolicy("queues-everything"), "stale-result", { seeds: 4 });
  expect(rewardsOf(episodes).sort()).toEqual([0, 1]);
});

test.each([
  ["wakes-for-everything", "storm", ["tokens"]],
  ["overthinks", "cut-off", ["time", "tokens"]],
])("%s meets the goal of %s, and pays in %s", async (flaw, world, costs) => {
  const [{ reward, scores }] = await play(hardPolicy(flaw), world, { seeds: 1 });
  expect(Object.keys(scores).filter((name) => scores[name] < 1)).toEqual(costs);
  expect(reward).toBe(scores.time * scores.tokens);
});

test("a goal that gives no answer is the scenario's fault, and not the model's", async () => {
  const build = () => ({ instructions: "", task: "Hello.", tools: [], goal: async () => true });
  const playing = runEpisode({
    model: hardPolicy("does-nothing"),
    scenarios: [{ name: "late", build }],
    seed: 1,
  });
  await expect(playing).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringContaining("true or false"),
  });
});
