import OpenAI from "openai";
import { fallbackModel, openaiModel, reliableModel, timerTools } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { describeUpdate } from "../../cli/view/describe.ts";
import { last } from "../support/family.ts";
import { pass, start, until } from "../support/harness.ts";
import { fails, fakeServer, says } from "./fake-server.ts";

const refusal = (status, headers) => Object.assign(new Error(`Status ${status}`), { status, headers });
const said = (text) => ({ text, calls: [] });

/** A server in this process, so that the clock alone decides when things happen. */
async function outage({
  fault = () => refusal(503),
  answer = () => said("Ok."),
  options,
  wrap,
  ...definition
} = {}) {
  const server = { down: true, requests: [] };
  const generate = async (request) => {
    server.requests.push(request);
    const error = server.down && fault(request);
    if (error) throw error;
    return answer(request);
  };
  const model = reliableModel({ generate }, options);
  const [clock, errors] = [manualClock(), []];
  const started = await start({ model: wrap?.(model) ?? model, clock, errors, ...definition });
  return { ...started, server, errors, clock, pass: (ms) => pass(clock, ms, 1000) };
}

test("a turn says at once that it waits and why, in its outputs, its status, the log and the terminal", async () => {
  const server = await fakeServer(fails(503, { error: { message: "Overloaded." } }), says("Back."));
  const model = openaiModel({
    client: new OpenAI({ baseURL: server.baseURL, apiKey: server.apiKey }),
    model: "test",
  });
  const [clock, errors] = [manualClock(), []];
  const { agent, news } = await start({ model, clock, errors });
  const asked = agent.ask("Hi.");
  const why = {
    code: "model_failed",
    message: expect.stringMatching(/^Waiting for the model.*503 Overloaded\.\)\.$/),
  };
  const output = await news.next("error");
  expect([output, errors, describeUpdate(output)]).toMatchObject([
    { ...why, waiting: true },
    [why],
    { label: "waiting" },
  ]);
  expect(await agent.status()).toMatchObject({
    state: "thinking",
    waitingForModel: { ...why, retryAt: expect.stringMatching(/^2030/) },
  });
  await clock.advance(1000);
  expect((await asked).text).toBe("Back.");
  expect(await agent.status()).not.toHaveProperty("waitingForModel");
});

describe("a turn waits out ten minutes of", () => {
  test.each([
    ["503", () => refusal(503)],
    ["500", () => refusal(500)],
    ["429", () => refusal(429, { "retry-after": "20" })],
    ["no connection", () => new TypeError("fetch failed")],
  ])("%s, with one output and few requests", async (_, fault) => {
    const { agent, server, pass, news, errors } = await outage({ fault });
    const asked = agent.ask("Hi.");
    await pass(600_000);
    server.down = false;
    await pass(31_000);
    expect((await asked).status).toBe("answered");
    expect([news.of("error").length, server.requests.length < 100, errors.length <= 11]).toEqual([
      1,
      true,
      true,
    ]);
  });
});

test("a server that keeps asking for a tiny wait is asked about once a second", async () => {
  const { agent, server, clock } = await outage({ fault: () => refusal(429, { "retry-after-ms": "5" }) });
  await agent.send("Hi.");
  await pass(clock, 3000, 10);
  expect(server.requests.length).toSatisfy((count) => count > 4 && count < 9);
});

test("a one-off timer that fires in an outage is acted on after it", async () => {
  const set = { text: "", calls: [{ name: "set_timer", arguments: '{"in":"5s","note":"Fern"}' }] };
  const answer = (request) =>
    last(request) === "Remind me." || /^Remind me\.\n/.test(last(request)) ? set : said(last(request));
  const { agent, server, pass, news } = await outage({ answer, tools: timerTools() });
  server.down = false;
  await agent.ask("Remind me.");
  server.down = true;
  await pass(60_000);
  server.down = false;
  await pass(31_000);
  expect(news.of("reply").at(-1).text).toMatch(/your timer.*Fern/s);
});

test("a halt ends the wait", async () => {
  const { agent, server, pass, news } = await outage();
  const asked = agent.ask("Hi.");
  await news.next("error");
  await agent.interrupt();
  await pass(60_000);
  expect([(await asked).status, server.requests.length, (await agent.status()).waitingForModel]).toEqual([
    "interrupted",
    1,
    undefined,
  ]);
});

describe("the wait ends in a failure that names the cause", () => {
  test("at modelMs", async () => {
    const { agent, pass, news } = await outage({ limits: { modelMs: 100_000 } });
    const asked = agent.ask("Hi.");
    await news.next("error");
    await pass(95_000);
    expect(news.of("settled")).toEqual([]);
    await pass(5000);
    expect(await asked).toEqual({ status: "failed", text: expect.stringContaining("Status 503") });
  });

  test("after the retries that the model was given", async () => {
    const { agent, server, pass } = await outage({ options: { retries: 2 } });
    const asked = agent.ask("Hi.");
    await pass(10_000);
    expect([(await asked).status, server.requests.length]).toEqual(["failed", 3]);
  });

  test("at once, if the server asks for longer than modelMs", async () => {
    const { agent } = await outage({ fault: () => refusal(429, { "retry-after": "7200" }) });
    expect((await agent.ask("Hi.")).text).toContain("7200 s");
  });

  test("after nine replies that broke off, which were paid for", async () => {
    const { agent, server, pass } = await outage({ fault: ({ onText }) => onText("Well") ?? refusal(503) });
    const asked = agent.ask("Hi.");
    await pass(200_000);
    expect([(await asked).status, server.requests.length]).toEqual(["failed", 9]);
  });
});

const isPoisoned = ({ messages }) => JSON.stringify(messages).includes("POISON");

test.each([
  ["500", { fault: (request) => isPoisoned(request) && refusal(500) }],
  ["502", { fault: (request) => isPoisoned(request) && refusal(502) }],
  [
    "500, with retries set",
    { fault: (request) => isPoisoned(request) && refusal(500), options: { retries: 1 } },
  ],
  ["an empty reply", { fault() {}, answer: (request) => said(isPoisoned(request) ? "" : "Ok.") }],
])(
  "a server that answers one mail with %s is not waited for, and the agent gets past that mail",
  async (_, server) => {
    const { agent, pass } = await outage(server);
    const statuses = [];
    for (const event of [{ source: { type: "email" }, content: "POISON" }, "Hi."]) {
      const asked = agent.ask(event);
      await pass(90_000);
      statuses.push((await asked).status);
    }
    expect(statuses).toEqual(["failed", "answered"]);
  },
);

test("when a model and its fallback are both down, the first takes the turn as soon as it is back", async () => {
  const dead = reliableModel({ generate: () => Promise.reject(refusal(503)) });
  const { agent, server, pass } = await outage({ wrap: (model) => fallbackModel([model, dead]) });
  const asked = agent.ask("Hi.");
  await pass(120_000);
  server.down = false;
  await pass(60_000);
  expect((await asked).status).toBe("answered");
});

test("a wait that the server asks of a lone call holds back the others too", async () => {
  const { agent, runtime, server, pass, news } = await outage({
    fault: () => refusal(429, { "retry-after": "20" }),
  });
  const asks = [agent.ask("Hi.")];
  await news.next("error");
  const bob = runtime.agent("assistant", "bob");
  asks.push(bob.ask("Hi."));
  await until(async () => (await bob.status()).waitingForModel);
  server.down = false;
  await pass(19_000);
  expect(server.requests).toHaveLength(1);
  await pass(1000);
  expect((await Promise.all(asks)).map(({ status }) => status)).toEqual(["answered", "answered"]);
});
