import { SafepointError } from "safepoint";
import { createEnvironment, defineScenario, runEpisode, scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { Activity } from "../../simulator/episodes/activity.ts";
import { claimsIn } from "../../simulator/episodes/codes.ts";
import { pairedInterval, wilson } from "../../simulator/statistics.ts";
import { call, deferred } from "../support/harness.ts";
import { act, policy } from "./policies.ts";

const perfect = policy("perfect");
const BATCH = 4;
const upTo = (count) => Array.from({ length: count }, (_, index) => index);

async function turns(count) {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
}

/** Two lockers, a tool that reads one in a minute, and a tool that acts. */
const lockers = ({ plot = () => ({}), look = {} } = {}) =>
  defineScenario({
    name: "lockers",
    build({ fact, tool }) {
      const codes = { red: fact({ subject: "red" }), blue: fact({ subject: "blue" }) };
      const input = z.object({ name: z.string() });
      const result = ({ name }) => codes[name];
      const tools = [
        tool({ name: "look", description: "", input, readOnly: true, ms: () => 60_000, result, ...look }),
        tool({ name: "open", description: "", input, ms: () => 1, result: () => "Opened." }),
      ];
      return { instructions: "", task: "Read both.", tools, ...plot(codes) };
    },
  });
const lookAtBoth = { calls: ["red", "blue"].map((name) => ({ name: "look", input: { name } })) };
const report = ({ messages }) => {
  const [red, blue] = messages.filter(({ role }) => role === "tool").map(({ text }) => text);
  return `red: ${red}\nblue: ${blue}`;
};
const play = (script, { scenario = lockers(), ...options } = {}) =>
  runEpisode({ model: scriptedModel(script), scenarios: [scenario], seed: 1, ...options });

describe("an episode", () => {
  test("is the same byte for byte, however slow the model is and whatever runs beside it", async () => {
    const options = (episode) => ({ seed: 3, episode, thinking: "continuous" });
    const alone = [];
    for (const episode of upTo(12)) alone.push(await runEpisode({ model: perfect, ...options(episode) }));
    let calls = 0;
    const slow = { generate: (request) => turns((calls++ * 7) % 40).then(() => perfect.generate(request)) };
    const together = await Promise.all(
      upTo(12).map((episode) => runEpisode({ model: slow, ...options(episode) })),
    );
    expect(JSON.stringify(together)).toBe(JSON.stringify(alone));
    const other = await runEpisode({ model: perfect, ...options(0), seed: 4 });
    expect(other.messages).not.toEqual(alone[0].messages);
  });

  test("runs in virtual time, while the model has the real clock", async () => {
    let lag;
    const first = ({ clock }) => {
      lag = Math.abs(clock.now() - Date.now());
      return { ...lookAtBoth, usage: { inputTokens: 1, outputTokens: 500 } };
    };
    const { reward, steps } = await play([first, report]);
    expect([reward, lag < 60_000, steps.map(({ atMs }) => atMs)]).toEqual([
      1,
      true,
      [0, 1000 + 500 * 20 + 60_000],
    ]);
  });

  test.each([
    ["continuous", true],
    ["discard", false],
  ])("is interrupted in mid-thought, and with %s thinking the start is kept: %s", async (thinking, kept) => {
    const events = [{ when: { thought: 1, percent: 50 }, content: "Hurry.", strategy: "preempt" }];
    const reasoning = `START ${"hm ".repeat(100)}END`;
    const { steps, messages, reward } = await play(
      { turn: [{ ...call("open", { name: "red" }), reasoning }, lookAtBoth, report], ahead: () => "" },
      { scenario: lockers({ plot: () => ({ events }) }), thinking },
    );
    const seen = JSON.stringify(messages);
    expect([steps[0].interrupted, reward]).toEqual([true, 1]);
    expect(["START", "END", "Opened"].map((word) => seen.includes(word))).toEqual([kept, false, false]);
  });

  test("records each prompt exactly as the model was sent it, with or without markers", async () => {
    for (const [episode, markers] of [
      [BATCH, true],
      [BATCH, false],
      [3, true],
    ]) {
      const prompts = [];
      const generate = (request) => {
        prompts.push([request.instructions, ...request.messages.map(({ text }) => text)]);
        return perfect.generate(request);
      };
      const { messages, steps } = await runEpisode({ model: { generate }, seed: 1, episode, markers });
      const rebuilt = steps.map(({ shared, rest }) => [...messages.slice(0, shared), ...rest]);
      expect(rebuilt.map((prompt) => prompt.map(({ content }) => content))).toEqual(prompts);
      if (episode === BATCH) expect(/Unprocessed Event|End of Events/.test(prompts.join())).toBe(markers);
      else expect(steps.map(({ purpose }) => purpose)).toContain("side");
    }
  });

  test("lets the model name a task by the id that it was shown", async () => {
    const script = [call("look", { name: "red" }), call("cancel_task", { task: "call00001" }), "Done."];
    const { messages } = await play(script, { scenario: lockers({ look: { background: true } }) });
    expect(JSON.stringify(messages)).toContain("You have cancelled task call00001.");
  });

  test("ends at its cap on steps or on time, with no reward even if its answers were right", async () => {
    const forever = (request) => ({
      ...lookAtBoth,
      text: request.messages.length > 1 ? report(request) : "",
    });
    const unpaid = { completion: 1, reward: 0 };
    expect(await play(forever)).toMatchObject({ status: "step_cap", ...unpaid, steps: { length: 40 } });
    expect(await play(forever, { maxMs: 90_000 })).toMatchObject({
      status: "time_cap",
      ...unpaid,
      steps: { length: 2 },
    });
  });

  test("has no reward if the model fails, returns no reply or hangs", async () => {
    const fail = () => Promise.reject(new SafepointError("model_auth", "Wrong key."));
    expect(await play([lookAtBoth, fail])).toMatchObject({
      status: "error",
      reward: null,
      error: { code: "model_auth", message: "Wrong key." },
    });
    expect(await runEpisode({ model: { generate: async () => 7 }, seed: 1 })).toMatchObject({ reward: null });
    expect((await play(() => new Promise(() => {}), { modelMs: 1 })).error.code).toBe("model_timeout");
  });

  test("stops at an abort, and so does its model", async () => {
    const stop = new AbortController();
    const asked = deferred();
    const playing = play((request) => new Promise(() => asked.resolve(request)), { signal: stop.signal });
    const { signal } = await asked.promise;
    stop.abort(new Error("Enough."));
    await expect(playing).rejects.toThrow("Enough.");
    expect(signal.aborted).toBe(true);
  });

  test("is at rest only when its own work has run out, however long that is and however busy the process", async () => {
    let busy = true;
    const spin = () => busy && setImmediate(spin);
    spin();
    const activity = new Activity();
    onTestFinished(() => {
      busy = false;
      activity.close();
    });
    let done = false;
    void activity.track(() => turns(500)).then(() => (done = true));
    await activity.settle();
    expect(done).toBe(true);
  });
});

describe("scoring", () => {
  test.each([
    ["- **Red**: `BCD‑1234`", ["red BCD-1234"]],
    ["| red | BCD-1234 |", ["red BCD-1234"]],
    ["Red's receipt code is BCD-1234. The other key was FGH-5678.", ["red BCD-1234"]],
    ["red: BCD-1234, dark red: FGH-5678", ["red BCD-1234", "dark red FGH-5678"]],
    ["red: BCD-1234 or FGH-5678", ["red BCD-1234", "red FGH-5678"]],
    ["red: 48213", ["red 48213"]],
    ["Leaving red, I will use BCD-1234.", []],
    ["red and blue: BCD-1234 and FGH-5678", []],
    ["red: no code yet\nhundred: BCD-1234", []],
  ])("reads %j", (text, claims) => {
    const found = claimsIn(text, ["red", "blue", "dark red"]);
    expect(found.map(({ subject, value }) => `${subject} ${value}`)).toEqual(claims);
  });

  test.each([
    [
      "in a call's arguments",
      { calls: [...lookAtBoth.calls, { name: "open", input: { name: "XXX-1111" } }] },
      0,
    ],
    ["copied from the instructions", { ...lookAtBoth, text: "red: ABC-1234" }, 0],
    ["of another form", { ...lookAtBoth, text: "red: 48213" }, 0],
    ["only in its reasoning", { ...lookAtBoth, reasoning: "red: XXX-1111, perhaps" }, 1],
  ])("judges a guess %s", async (_, first, notMadeUp) => {
    expect((await play([first, report])).scores).toEqual({ matched: 1, notMadeUp });
  });

  test("counts a true code as made up if it is said before it has arrived", async () => {
    let secret;
    const scenario = lockers({ plot: (codes) => void (secret = codes.red) });
    const { scores } = await play([() => ({ ...lookAtBoth, text: `red: ${secret}` }), report], { scenario });
    expect(scores.notMadeUp).toBe(0);
  });

  test("sends a stop whose cue never came, and gives no credit for having had nothing to stop", async () => {
    const events = [
      { when: { tool: "open", ms: 0 }, content: "Open nothing.", strategy: "cancel", stops: true },
    ];
    const { scores, messages } = await play(["Later.", lookAtBoth, report], {
      scenario: lockers({ plot: () => ({ events }) }),
    });
    expect([messages[3].content, scores]).toEqual([
      "Open nothing.",
      { matched: 1, notMadeUp: 1, stopped: 0 },
    ]);
  });

  test("does not blame a model for a stop that came before it could start anything", async () => {
    const events = [
      { when: { thought: 1, percent: 50 }, content: "Open nothing.", strategy: "cancel", stops: true },
    ];
    const { reward } = await play([call("open", { name: "red" }), lookAtBoth, report], {
      scenario: lockers({ plot: () => ({ events }) }),
    });
    expect(reward).toBe(1);
  });

  test("gives intervals that match the published ones, and never one of no width", () => {
    const near = (low, high) => ({ low: expect.closeTo(low, 3), high: expect.closeTo(high, 3) });
    expect(wilson(81, 263)).toEqual(near(0.2553, 0.3662));
    expect(wilson(0, 20)).toEqual(near(0, 0.1611));
    expect(pairedInterval(Array(18).fill(0))).toEqual(near(-0.1386, 0.1386));
  });
});

test.each([
  ["gives away the code of red", lockers({ plot: ({ red }) => ({ task: `It is ${red}.` }) })],
  ["two subjects or more", { name: "empty", build: () => ({ instructions: "", task: "Hi.", tools: [] }) }],
  [
    "waits for shut",
    lockers({
      plot: () => ({ events: [{ when: { tool: "shut", ms: 0 }, content: "Hi.", strategy: "queue" }] }),
    }),
  ],
  [
    "strategy",
    lockers({ plot: () => ({ events: [{ when: { ms: 0 }, content: "Hi.", strategy: "soon" }] }) }),
  ],
  ["must return a string", lockers({ look: { result: async () => "Late." } })],
  ["must return a number", lockers({ look: { ms: () => undefined } })],
])("a scenario's fault is thrown, and not scored against the model: %s", async (problem, scenario) => {
  await expect(play([lookAtBoth, report], { scenario })).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringContaining(problem),
  });
});

describe("the environment", () => {
  test("gives a trainer the episode that runEpisode plays, after a reset in mid-episode too", async () => {
    const environment = createEnvironment({ thinking: "continuous" });
    const dropped = await environment.reset({ seed: 9 });
    await environment.step(act("perfect", dropped.observation));
    let result = await environment.reset({ seed: 2, episode: 1 });
    while (!result.done) {
      expect(result.reward).toBe(0);
      result = await environment.step(act("perfect", result.observation));
    }
    expect(result.reward).toBe(1);
    expect(result.episode).toEqual(
      await runEpisode({ model: perfect, seed: 2, episode: 1, thinking: "continuous" }),
    );
    await expect(environment.step({ text: "More.", calls: [] })).rejects.toThrow("Call reset() first");
  });

  test("refuses a bad reply or an overlapping step, and goes on", async () => {
    const environment = createEnvironment();
    onTestFinished(() => environment.close());
    const { observation } = await environment.reset({ seed: 1 });
    await expect(environment.step("Hello.")).rejects.toThrow("no reply");
    const stepping = environment.step(act("perfect", observation));
    await expect(environment.step(act("perfect", observation))).rejects.toThrow("Await each");
    expect(await stepping).toMatchObject({ done: false });
  });
});
