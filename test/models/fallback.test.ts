import OpenAI from "openai";
import { fallbackModel, openaiModel, reliableModel, responsesModel, SafepointError } from "safepoint";
import { scriptedModel, strictServer } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../base/clock.ts";
import { call, manualTool, start } from "../support/harness.ts";
import { connect, fails, fakeServer, hangs, says, streams, text } from "./fake-server.ts";

const on = ({ baseURL, apiKey }, model, options = {}, make = openaiModel) =>
  make({ client: new OpenAI({ baseURL, apiKey }), model, ...options });
const calling = (model) => connect({ baseURL: "http://127.0.0.1/v1", apiKey: "unused" }, {}, () => model);

describe("fallbackModel", () => {
  async function pair(answer, options) {
    const [first, second] = [await fakeServer(answer), await fakeServer(says("Second."))];
    const model = fallbackModel([on(first, "first", options), on(second, "second")]);
    return { first, second, model, ...calling(model) };
  }

  test.each([
    ...[401, 402, 404, 429, 503].map((status) => [`status ${status}`, fails(status)]),
    ["a 400 that every request gets", fails(400)],
    ["a reset", (response) => response.destroy()],
    ["an empty reply", says("")],
  ])("passes a call on, with no pause, after %s", async (_, answer) => {
    const { first, generate } = await pair(answer);
    expect((await generate()).text).toBe("Second.");
    expect(first.received.filter(({ body }) => body.messages[0].content === "Hi")).toHaveLength(1);
  });

  test("takes back what the first had streamed, and names each in its usage", async () => {
    const { model } = await pair(streams(text("Void")));
    const { agent, news } = await start({ model });
    expect((await agent.ask("Hi.")).text).toBe("Second.");
    await expect.poll(() => news.of("usage").map((usage) => usage.model)).toEqual(["first", "second"]);
    expect(news.of("discarded")).toMatchObject([{ text: "Void" }]);
  });

  test("lets the first use the retries that it was given", async () => {
    const { first, generate } = await pair(fails(429, undefined, { "retry-after": "0" }), { retries: 2 });
    await generate({ clock: systemClock });
    expect(first.received).toHaveLength(3);
  });

  test.each([
    [400, "model_rejected"],
    [413, "model_overflow"],
  ])("leaves a %i for the runtime to mend", async (status, code) => {
    const { second, failure } = await pair((response, { body }) =>
      (body.messages[0].content === "Hi" ? fails(status) : says("OK"))(response),
    );
    expect([(await failure()).code, second.received]).toEqual([code, []]);
  });

  test("asks no other after an abort", async () => {
    const { first, second, failure } = await pair(hangs);
    const controller = new AbortController();
    const error = failure({ signal: controller.signal });
    await first.hasReceived(1);
    controller.abort("Stop.");
    expect([await error, second.received]).toEqual(["Stop.", []]);
  });

  test("names every cause if none can serve", async () => {
    const model = fallbackModel([
      on(await fakeServer(fails(503)), "first"),
      on(await fakeServer(fails(401)), "second"),
    ]);
    expect(await calling(model).failure()).toMatchObject({
      code: "model_auth",
      message: expect.stringMatching(/"second".*401.*"first".*503/),
    });
  });

  test("refuses what is no list of models", () => {
    for (const models of [[], [{}], scriptedModel([])])
      expect(() => fallbackModel(models)).toThrow(/Bad options for fallbackModel/);
  });

  test("gives each API a legal request when they take turns inside one turn", async () => {
    let step = 0;
    const reply = () => (++step < 5 ? { ...call("look", { step }), reasoning: `Thought ${step}.` } : "Done.");
    const flaky = () =>
      step % 2 ? Promise.reject(new SafepointError("model_rate_limit", "Busy.")) : reply();
    const server = await strictServer({ models: { a: scriptedModel(flaky), mistral: scriptedModel(reply) } });
    onTestFinished(() => server.close());
    const look = manualTool("look");
    const { agent } = await start({
      model: fallbackModel([on(server, "a", {}, responsesModel), on(server, "mistral")]),
      tools: [look],
    });
    const asked = agent.ask("Go.");
    for (const index of [0, 1, 2, 3]) (await look.started(index)).resolve("Seen.");
    expect([(await asked).text, server.rejections]).toEqual(["Done.", []]);
    expect(server.requests.map(({ model }) => model)).toEqual([
      "a",
      "a",
      "mistral",
      "a",
      "a",
      "mistral",
      "a",
    ]);
  });
});

describe("reliableModel gives a model of one's own", () => {
  const steps = (...all) => ({ generate: async (request) => all.shift()(request) });
  const throws = (error) => () => Promise.reject(error);
  const ok = () => ({ text: "Ok.", calls: [] });

  test.each([
    ["an error with a status", Object.assign(new Error("Busy"), { status: 429 })],
    ["an error of ours", new SafepointError("model_unreachable", "Down.")],
    ["fetch's error", new TypeError("fetch failed")],
  ])("a retry after %s", async (_, error) => {
    const { generate, clock, pause } = calling(reliableModel(steps(throws(error), ok)));
    const reply = generate();
    await clock.advance(await pause());
    expect(await reply).toEqual(ok());
  });

  test("no retry after a bug, whose message loses its secrets", async () => {
    const model = reliableModel(steps(throws(new Error("Bad hunter2-key"))), {
      secrets: () => ["hunter2-key"],
    });
    const error = await calling(model).failure();
    expect([error.code, error.message, error.cause]).toEqual([
      "model_failed",
      expect.stringContaining("(Bad [redacted])"),
      undefined,
    ]);
  });

  test("a timeout that frees its slot, though it ignores its signal, and what it then streams is dropped", async () => {
    const requests = [];
    const stuck = (request) => new Promise(() => requests.push(request));
    const { failure, generate, clock, streamed } = calling(
      reliableModel(steps(stuck, ok), { retries: 0, concurrency: 1, idleTimeoutMs: 1000 }),
    );
    const [error, reply] = [failure(), generate()];
    await clock.advance(900);
    requests[0].onChunk();
    await clock.advance(900);
    expect(requests[0].signal.aborted).toBe(false);
    await clock.advance(100);
    requests[0].onText("Late.");
    expect([(await error).code, await reply, streamed]).toEqual(["model_timeout", ok(), []]);
  });
});
