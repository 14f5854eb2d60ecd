import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { promisify } from "node:util";
import { manualClock } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { Interruption } from "../../actors/model.ts";
import { renderCutOff } from "../../machines/markers.ts";
import { call, manualTool, start, until } from "../support/harness.ts";
import { streams } from "./fake-server.ts";
import { begin, modelOn, serve, user } from "./responses-rig.ts";

const texts = ({ messages }) => messages.map(({ text }) => text);

const CUT_OFF = renderCutOff(false);
const PREEMPTED = ["Plan it.", "A big plan.", CUT_OFF, "Keep it small."];

/** An agent that has thought and written a little, and has then been preempted. */
async function preempted({ outcome = "apply", options, ...definition } = {}) {
  const rig = await serve({ onSteer: () => outcome });
  const clock = manualClock();
  const model = modelOn(rig.server, { steer: true, concurrency: 1, ...options });
  const running = await start({ model, clock, router: false, ...definition });
  await running.agent.send("Plan it.", { id: "first" });
  (await rig.nth(0)).onReasoning("Let me see.");
  rig.asked[0].onText("A big plan.");
  await running.news.next("text");
  await running.agent.interrupt("Keep it small.", { id: "second", strategy: "preempt" });
  await until(() => rig.steers().length);
  return { ...rig, ...running, clock };
}

describe("in a runtime", () => {
  test.each(["discard", "continuous"])(
    "a preempt reaches the response in flight, with thinking: %s",
    async (thinking) => {
      const { server, agent, news, nth, answer, steers, wire } = await preempted({ thinking });
      expect(texts(await nth(1))).toEqual(PREEMPTED);
      await answer(1, "A small one.");

      const reply = await news.next("reply");
      expect(reply.text).toBe("A big plan.\n\nA small one.");
      expect(news.of("discarded")).toMatchObject([{ text: "A big plan." }]);
      const deltas = news.of("text").filter(({ messageId }) => messageId === reply.messageId);
      expect(deltas.map(({ text }) => text).join("")).toBe(reply.text);
      for (const id of ["first", "second"])
        expect(await news.settled(id)).toMatchObject({ status: "answered" });
      expect(steers()[0].input).toEqual(
        [CUT_OFF, "Keep it small."].map((content) => ({ type: "message", role: "user", content })),
      );

      await agent.send("Thanks.");
      await nth(2);
      expect(wire().filter((line) => !line.includes("[Your Thoughts]"))).toEqual([
        ...["user: Plan it.", "reasoning", "assistant: A big plan."],
        ...[
          `user: ${CUT_OFF}`,
          "user: Keep it small.",
          "reasoning",
          "assistant: A small one.",
          "user: Thanks.",
        ],
      ]);
      expect([server.requests.length, server.sockets]).toEqual([3, 1]);
    },
  );

  test.each(["refuse", "fail", "pending", "ignore", "cut"])(
    "a steer that meets %s gives way to a fresh request",
    async (outcome) => {
      const { server, news, asked, nth, answer, clock } = await preempted({
        outcome,
        options: { retries: 0 },
      });
      if (outcome === "ignore") await clock.advance(10_000);
      expect(texts(await nth(1))).toEqual(PREEMPTED);
      await answer(1, "A small one.");
      expect(await news.settled("second")).toMatchObject({ status: "answered", text: "A small one." });
      await until(() => asked[0].signal.aborted && server.sockets === 1);
      expect(asked).toHaveLength(2);
    },
  );

  test.each([false, true])(
    "a call written before the input was read never runs, with asyncTools: %s",
    async (asyncTools) => {
      const send = manualTool("send");
      const { server, news, asked, answer } = await preempted({
        outcome: "finish",
        tools: [send],
        options: { asyncTools },
      });
      await answer(0, { ...call("send"), text: "A big plan." });
      const fresh = await until(
        () =>
          server.requests[2] && asked.slice(1).find(({ messages }) => messages.length === PREEMPTED.length),
      );
      fresh.resolve("Not sent.");
      expect(await news.settled("second")).toMatchObject({ text: "Not sent." });
      expect(send.runs).toEqual([]);
    },
  );

  test.each(["at once", "as the next turn begins"])(
    "a cancel behind a preempt, %s, drops the response",
    async (when) => {
      const { server, asked, nth, answer, steers } = await serve({ onSteer: () => "apply" });
      let ready;
      let turns = 0;
      const instructions = async () => {
        turns++;
        await ready;
        return "Plan.";
      };
      const { agent, news } = await start({
        model: modelOn(server, { steer: true }),
        clock: manualClock(),
        router: false,
        instructions,
      });
      await agent.send("Plan it.");
      (await nth(0)).onText("A big plan.");
      await news.next("text");

      let go;
      ready = new Promise((resolve) => (go = resolve));
      const preempt = agent.interrupt("Keep it small.", { strategy: "preempt" });
      if (when !== "at once") await until(() => turns === 2);
      await Promise.all([preempt, agent.interrupt("Drop it.", { id: "cancel" })]);
      await until(() => news.of("input").length === 3);
      go();
      await answer(1, "Dropped.");
      expect(await news.settled("cancel")).toMatchObject({ text: "Dropped." });
      expect([steers().length, asked.length]).toEqual([0, 2]);
    },
  );

  test("a preempt that brings a late output with it makes a fresh request", async () => {
    const { server, answer, nth, steers, wire } = await serve();
    const job = manualTool("job", { background: true });
    const model = modelOn(server, { steer: true, asyncTools: true });
    const { agent, news } = await start({ model, tools: [job], router: false });
    await agent.send("Work.");
    await answer(0, call("job"));
    (await nth(1)).onText("Started.");
    await news.next("text");
    job.runs[0].resolve("late");
    await news.next("tool", { status: "ok" });
    await agent.interrupt("Well?", { strategy: "preempt" });
    await nth(2);
    expect(wire().slice(-3)).toEqual([`user: ${CUT_OFF}`, "output: late", "user: Well?"]);
    expect(steers()).toEqual([]);
  });

  test.each(["apply", "fail"])(
    "the budget is charged once for a steered response, at %s",
    async (outcome) => {
      const { agent, news, answer } = await preempted({ outcome });
      const { tokens: estimate } = await agent.status();
      await answer(1, { text: "Small.", usage: { inputTokens: 1000, outputTokens: 2 } });
      await news.settled("second");
      expect(estimate).toBeGreaterThan(0);
      expect((await agent.status()).tokens).toBe(estimate + 1002);
    },
  );

  test("a call that the successor makes runs", async () => {
    const send = manualTool("send");
    const { news, answer } = await preempted({ tools: [send] });
    await answer(1, call("send"));
    (await send.started()).resolve("sent");
    await answer(2, "Sent.");
    expect(await news.settled("second")).toMatchObject({ text: "Sent." });
  });

  test("a successor that fails is voided, and gives way to a fresh request", async () => {
    const { news, nth, answer } = await preempted({ options: { retries: 0 } });
    (await nth(1)).reject(new Error("down"));
    expect(texts(await nth(2))).toEqual(PREEMPTED);
    await answer(2, "Small.");
    expect(await news.settled("second")).toMatchObject({ text: "Small." });
    expect(news.of("discarded")).toHaveLength(2);
  });

  test.each(["apply", "ignore"])(
    "a second preempt after %s makes a fresh request with both events",
    async (outcome) => {
      const { server, agent, news, asked, steers } = await preempted({ outcome });
      // The successor streams the first response's text again.
      if (outcome === "apply") await until(() => news.of("text").length === 2);
      await agent.interrupt("And cheap.", { id: "third", strategy: "preempt" });
      const fresh = await until(() => asked.find((request) => texts(request).includes("And cheap.")));
      expect(texts(fresh)).toEqual([
        ...PREEMPTED,
        ...(outcome === "apply" ? ["A big plan.", CUT_OFF] : []),
        "And cheap.",
      ]);
      fresh.resolve("Cheap.");
      expect(await news.settled("third")).toMatchObject({ text: "Cheap." });
      expect(steers()).toHaveLength(1);
      await until(() => server.sockets === 1);
    },
  );
});

describe("the model alone", () => {
  async function interrupted(reason = new Interruption("preempt"), outcome = "apply") {
    const rig = await serve({ onSteer: () => outcome });
    const model = modelOn(rig.server, { steer: true });
    const first = begin(model);
    (await rig.nth(0)).onReasoning("Hm.");
    await until(() => first.thoughts.length);
    first.abort(reason);
    const next = (fields) =>
      begin(model, { clock: first.clock, messages: [...first.messages, user("More.")], ...fields });
    return { ...rig, first, next };
  }

  test("joins the text of a response that ended by itself to its successor's", async () => {
    const { next, steers, answer, first } = await interrupted(undefined, "finish");
    const second = next();
    await until(() => steers().length);
    await answer(0, "One.");
    await answer(1, "Two.");
    expect((await second.reply).text).toBe("One.\n\nTwo.");
    expect([first.streamed, first.clock.pending()]).toEqual([[], []]);
  });

  test.each([
    ["instructions", () => ({ instructions: "New." })],
    ["tools", () => ({ tools: [{ name: "a", description: "", parameters: { type: "object" } }] })],
    ["no new message", (messages) => ({ messages })],
    ["an earlier message", (messages) => ({ messages: [user("Summary"), ...messages, user("More.")] })],
    [
      "an assistant message",
      (messages) => ({ messages: [...messages, { role: "assistant", text: "A", calls: [] }, user("B")] }),
    ],
  ])("does not steer a request that differs by %s", async (_, change) => {
    const { next, first, answer, asked, steers } = await interrupted();
    const second = next(change(first.messages));
    await answer(1, "Fresh.");
    expect((await second.reply).text).toBe("Fresh.");
    expect([steers(), first.clock.pending()]).toEqual([[], []]);
    await until(() => asked[0].signal.aborted);
  });

  test("gives a held response to no other agent and no side session, and closes it after a second", async () => {
    const { server, next, first, nth, asked, steers } = await interrupted();
    next({ messages: [user("Hi"), user("More.")] });
    next({ purpose: "side" });
    await nth(2);
    expect([steers(), asked[0].signal.aborted, server.sockets]).toEqual([[], false, 2]);
    await first.clock.advance(1000);
    await until(() => asked[0].signal.aborted && server.sockets === 1);
  });

  test.each([new Interruption("halt"), new Interruption("cancel"), "closing"])(
    "closes at once at %o",
    async (reason) => {
      const { server, first, asked } = await interrupted(reason);
      expect(await first.error).toBe(reason);
      await until(() => asked[0].signal.aborted && server.sockets === 0);
      expect(first.clock.pending()).toEqual([]);
    },
  );

  test("goes over HTTP if the server takes no WebSocket, and tries again a minute later", async () => {
    const methods = [];
    const server = createServer(({ method }, response) => {
      methods.push(method);
      const said = { type: "response.output_text.delta", delta: "Hi." };
      streams(said, { type: "response.completed", response: {} })(response);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    const model = modelOn(
      { baseURL: `http://127.0.0.1:${server.address().port}/v1`, apiKey: "k" },
      { steer: true },
    );
    const clock = manualClock();
    for (const ms of [0, 0, 60_000]) {
      await clock.advance(ms);
      await begin(model, { clock }).reply;
    }
    expect(methods).toEqual(["GET", "POST", "POST", "GET", "POST"]);
  });

  test("waits as long as an error on the socket asks", async () => {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    await once(server, "listening");
    onTestFinished(() => server.close());
    const error = { code: "rate_limit_exceeded", headers: { ":status": "429", "Retry-After": "20" } };
    server.on("connection", (ws) =>
      ws.on("message", () => ws.send(JSON.stringify({ type: "error", status: 429, error }))),
    );
    const baseURL = `http://127.0.0.1:${server.address().port}/v1`;
    const turn = begin(modelOn({ baseURL, apiKey: "k" }, { steer: true }));
    await until(() => turn.streamed.includes("<retry>"));
    expect(turn.clock.pending()).toEqual([20_000]);
  });

  test("stops asking a model that does not reason for encrypted reasoning, as it would over HTTP", async () => {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    await once(server, "listening");
    onTestFinished(() => {
      for (const ws of server.clients) ws.terminate();
      server.close();
    });
    const error = { message: "Encrypted content is not supported with this model." };
    const output = [{ type: "message", content: [{ type: "output_text", text: "Hello." }] }];
    const asked = [];
    server.on("connection", (ws) =>
      ws.on("message", (data) => {
        const { include } = JSON.parse(data);
        asked.push(include);
        const event = include
          ? { type: "error", status: 400, error }
          : { type: "response.completed", response: { output } };
        ws.send(JSON.stringify(event));
      }),
    );
    const model = modelOn(
      { baseURL: `http://127.0.0.1:${server.address().port}/v1`, apiKey: "k" },
      { steer: true },
    );
    for (const _ of [1, 2]) expect(await begin(model).reply).toMatchObject({ text: "Hello." });
    expect(asked).toEqual([["reasoning.encrypted_content"], undefined, undefined]);
  });

  test("reports a wrong key as it would over HTTP", async () => {
    const { server } = await serve();
    const turn = begin(modelOn({ baseURL: server.baseURL, apiKey: "wrong" }, { steer: true }));
    expect(await turn.error).toMatchObject({ code: "model_auth" });
  });
});

test("a response keeps the process alive, and an idle socket does not", { tags: "integration" }, async () => {
  const { server, answer } = await serve();
  const code = `
      import OpenAI from "openai7";
      import { responsesModel } from "./models/responses/responses-model.ts";
      const clock = { now: Date.now, after: () => () => {} }; // so that only the socket keeps it alive
      const client = new OpenAI({ baseURL: process.argv[1], apiKey: async () => process.argv[2] });
      const model = responsesModel({ client, model: "test", steer: true });
      const request = { purpose: "turn", instructions: "", messages: [{ role: "user", text: "Hi" }], tools: [], clock };
      for (const _ of [1, 2]) await model.generate({ ...request, signal: new AbortController().signal, onText: console.log });`;
  const args = ["--import", "tsx", "--input-type=module", "-e", code, server.baseURL, server.apiKey];
  // Less than an idle socket is kept for.
  const child = promisify(execFile)(process.execPath, args, { timeout: 28_000 });
  await answer(0, "One.");
  await answer(1, "Two.");
  expect((await child).stdout).toBe("One.\nTwo.\n");
  expect(server.requests.map(({ type }) => type)).toEqual(["response.create", "response.create"]);
});
