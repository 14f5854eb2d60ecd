// These check the plumbing between the adapters and llama.cpp's server, and not how well a model behaves.
//
//   npm run test:live            runs them against the server and model that scripts/model/install.sh pins
//   RECORD=1 npm run test:live   also rewrites the recording of each scenario that passes
//   npx vitest run test/live     replays the recordings, as npm test does
//
// A replay goes by the names of steps, so new wording needs no new recording, but a further model call does. It cannot
// tell whether the server would still accept a request, so run them live after a change to what an adapter sends.
// On a busy machine, set LLAMA_ARG_THREADS=1.
import { describe, expect, test } from "vitest";
import { WINDOW } from "../../scripts/model/server.ts";
import { until } from "../support/harness.ts";
import { ADAPTERS, ENDLESS_TOKENS } from "./adapters.ts";
import { isLive, scenario, weatherTool } from "./scenario.ts";

const WEATHER = "What is the weather in Oslo?";
const FRANCE = "What is the capital of France?";
const STORY = "Tell me a long story.";
const PIXEL =
  "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

const answered = { status: "answered", text: expect.stringMatching(/\w/) };
const rolesIn = ({ body }) => body.messages.map(({ role }) => role);
const streamed = (news) => news.of("text").reduce((all, { text }) => all + text, "");

/** An agent whose model is writing, and will not stop by itself. */
async function writing(name) {
  const run = await scenario(name, { steps: ["endless", "sentence"] });
  const { id } = await run.agent.send(STORY);
  await until(() => streamed(run.news).length > 20);
  return { ...run, first: id };
}

/** An agent that waits for the tool that its model has called. */
async function calling(name, options) {
  const weather = weatherTool();
  const run = await scenario(name, { steps: ["call", "sentence"], tools: [weather], ...options });
  const { id } = await run.agent.send(WEATHER);
  return { ...run, first: id, tool: await weather.started() };
}

describe.each(Object.keys(ADAPTERS))("the %s adapter", (adapter) => {
  test("streams text, and reports the server's cache hits in the next turn", async () => {
    const { agent, news } = await scenario("text", { adapter, steps: ["free"] });
    const { text } = await agent.ask(FRANCE);
    // Wrongly converted weights would still stream.
    expect(text).toContain("Paris");
    await news.next("reply");
    expect(streamed(news)).toBe(text);

    expect(await agent.ask("And of Norway?")).toEqual(answered);
    const [first, second] = await until(() => news.of("usage")[1] && news.of("usage"));
    expect(first.outputTokens).toBeGreaterThan(1);
    expect(second.cachedTokens).toBeGreaterThanOrEqual(first.inputTokens);
    expect(second.cachedTokens).toBeLessThan(second.inputTokens);
  });

  test("runs a call, and sends its result back", async () => {
    const { news, first, tool, lastRequest } = await calling("call", { adapter });
    expect(tool.input).toEqual({ city: expect.stringMatching(/^(Oslo|Paris)$/) });
    tool.resolve("Sleet, 2 degrees");
    expect(await news.settled(first)).toMatchObject(answered);
    expect(lastRequest()).toContain("Sleet, 2 degrees");
  });
});

describe("strategies", () => {
  test("cancel cuts the stream, and the model keeps the partial text", async () => {
    const { agent, news, first, endpoint, lastRequest } = await writing("cancel");
    expect(await agent.ask(FRANCE, { strategy: "cancel" })).toEqual(answered);
    expect(await news.settled(first)).toMatchObject({ status: "interrupted" });
    const { text } = await news.next("discarded");
    expect(lastRequest()).toContain(FRANCE);
    expect(lastRequest()).toContain(JSON.stringify(text).slice(1, 20));
    await until(async () => (await endpoint.busy()) === 0);
  });

  test("preempt answers while the tool runs on, and its result comes late", async () => {
    const { agent, news, first, tool, endpoint, lastRequest } = await calling("preempt");
    expect(await agent.ask(FRANCE, { strategy: "preempt" })).toEqual(answered);
    expect(rolesIn(endpoint.requests[1])).toEqual(["system", "user", "assistant", "tool", "user"]);
    expect(tool.signal.aborted).toBe(false);

    tool.resolve("Sleet, 2 degrees");
    expect(await news.settled(first)).toMatchObject(answered);
    expect(rolesIn(endpoint.requests[2]).slice(5)).toEqual(["assistant", "user"]);
    expect(lastRequest()).toContain("Sleet, 2 degrees");
  });

  test("queue waits for the tool, and follows its result", async () => {
    const { agent, news, tool, endpoint, lastRequest } = await calling("queue");
    const { id } = await agent.send(FRANCE, { strategy: "queue" });
    await news.next("input", { id });
    tool.resolve("Sleet, 2 degrees");
    expect(await news.settled(id)).toMatchObject(answered);
    expect(endpoint.requests.map(rolesIn).slice(1)).toEqual([
      ["system", "user", "assistant", "tool", "user"],
    ]);
    expect(lastRequest()).toMatch(/Sleet, 2 degrees.*capital of France/);
  });

  test("parallel answers while the main stream goes on", async () => {
    const { agent, news, endpoint } = await writing("parallel");
    expect(await agent.ask(FRANCE, { strategy: "parallel" })).toEqual(answered);
    expect(await news.next("reply")).toMatchObject({ parallel: true });
    expect(await agent.status()).toMatchObject({ state: "thinking" });
    await until(async () => (await endpoint.busy()) === 1);
    expect(news.of("discarded")).toEqual([]);
  });

  test("a halt frees the server's slot", async () => {
    const { agent, news, first, endpoint } = await writing("halt");
    expect(await endpoint.busy()).toBe(1);
    const slot = isLive && (await endpoint.ask("/slots")).find((each) => each.is_processing);
    await agent.interrupt();
    expect(await news.settled(first)).toMatchObject({ status: "interrupted" });
    await until(async () => (await endpoint.busy()) === 0);
    expect(endpoint.requests).toHaveLength(1);
    if (!isLive) return;
    // The slot would also be free if the model had written all that it may.
    const { next_token } = (await endpoint.ask("/slots"))[slot.id];
    expect(next_token[0].n_decoded).toBeLessThan(ENDLESS_TOKENS);
  });

  test("the router's answer becomes the verdict", async () => {
    const { agent, news, tool, calls } = await calling("router");
    const { id } = await agent.send("Stop that, I meant Paris.");
    const { verdict } = await news.next("verdict", { id });
    expect(verdict).toBe(calls.find(({ step }) => step === "router").reply.text);
    if (verdict === "queue") tool.resolve("Sleet, 2 degrees");
    expect(await news.settled(id)).toMatchObject(answered);
  });
});

describe("compaction", () => {
  /** Ten tokens a sentence, for the model's tokenizer. */
  const page = (number, tokens) =>
    `This is page ${number}. ${"The ferry leaves the harbour at noon today. ".repeat(tokens / 10)}`;

  function expectSummarised({ calls, lastRequest }) {
    expect(lastRequest()).toContain(calls.findLast(({ step }) => step === "summary").reply.text.trim());
    expect(lastRequest()).not.toContain("This is page 1.");
  }

  test("starts near limits.contextTokens", async () => {
    const run = await scenario("compaction", { steps: ["sentence"], limits: { contextTokens: 1500 } });
    for (const number of [1, 2, 3, 4, 5]) expect(await run.agent.ask(page(number, 300))).toEqual(answered);
    expectSummarised(run);
    expect(run.endpoint.answers.filter(({ status }) => status !== 200)).toEqual([]);
  });

  test("starts when the server says that a request overflowed", async () => {
    const run = await scenario("overflow", { steps: ["sentence"] });
    const tokens = Math.round(WINDOW * 0.04) * 10;
    for (const number of [1, 2, 3]) expect(await run.agent.ask(page(number, tokens))).toEqual(answered);
    expectSummarised(run);
    const refusals = run.endpoint.answers.filter(({ status }) => status !== 200);
    expect(refusals.map(({ body }) => JSON.parse(body).error.type)).toEqual(["exceed_context_size_error"]);
  });
});

describe("continuous thinking", () => {
  test("the server goes on from interrupted reasoning", async () => {
    const steps = ["endless-reasoning", "short-reasoning"];
    const { agent, calls, endpoint } = await scenario("continuation", { steps, thinking: "continuous" });
    await agent.send(STORY);
    await until(() => calls[0]?.reasoning.length > 20);
    expect(await agent.ask("Make it about a ferry.", { strategy: "preempt" })).toEqual(answered);

    // A refusal, or text before any reasoning, would have brought a third request, with the note.
    expect(endpoint.requests).toHaveLength(2);
    const { body } = endpoint.requests[1];
    const kept = body.messages.at(-1).reasoning_content;
    expect(kept).toContain(calls[0].reasoning.slice(0, 20).trim());
    expect(calls[1].reasoning).toMatch(/\w/);
    expect(calls[1].reply.reasoning).toBe(kept + calls[1].reasoning);
    if (!isLive) return;
    // A server that ignored the last message would look the same so far.
    const { prompt } = await endpoint.ask("/apply-template", body);
    expect(prompt.split("<think>").at(-1).trim()).toBe(kept.trim());
  });

  test("what the model thinks during partial input reaches its turn", async () => {
    const run = await scenario("ahead", { steps: ["short-reasoning"], thinking: "continuous" });
    await run.agent.partial("What is the capital of");
    await run.news.next("usage", { purpose: "ahead" });
    expect(await run.agent.ask(FRANCE)).toEqual(answered);
    expect(run.lastRequest()).toContain(run.calls[0].reply.text.trim());
  });
});

test("an image that a text-only model refuses is left out, and the agent goes on", async () => {
  const { agent, endpoint, lastRequest } = await scenario("image", { steps: ["sentence"] });
  const attachments = [{ mediaType: "image/png", url: PIXEL }];
  expect(await agent.ask("What is this?", { attachments })).toEqual(answered);
  expect(endpoint.answers[0].body).toContain("image input is not supported");
  expect(await agent.ask(FRANCE)).toEqual(answered);
  expect(lastRequest()).not.toContain(PIXEL);
});
