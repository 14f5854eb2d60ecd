import { SpanKind, SpanStatusCode } from "@opentelemetry/api";
import * as conventions from "@opentelemetry/semantic-conventions/incubating";
import OpenAI from "openai";
import { pino } from "pino";
import { createRuntime, defineTool, memoryBus, openaiModel, SafepointError } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { bySteps, last } from "../../support/family.ts";
import { call, manualStep, manualTool, peek, start, tap, until } from "../../support/harness.ts";
import { idOf, linksOf, outcomeOf, parentOf, sdk, traceOf } from "../../support/telemetry.ts";

const TURN = "invoke_agent assistant";
const tool = (name, run, options = {}) =>
  defineTool({ name, description: name, input: z.looseObject({}), run, ...options });
const about = { provider: "acme", name: "large", server: { address: "models.test", port: 443 } };
const usage = { inputTokens: 30, outputTokens: 5, cachedTokens: 20 };

async function run(definition, options = {}) {
  const agents = [{ name: "assistant", router: false, ...definition }];
  const runtime = await createRuntime({ agents, bus: memoryBus(), limits: { closeMs: 0 }, ...options });
  onTestFinished(() => runtime.close());
  return runtime.agent("assistant", "alice");
}

describe("spans", () => {
  test("a turn holds its model calls and tools, and the application's spans nest on both sides", async () => {
    const { ended, named, inSpan, all } = sdk();
    const reply = () => inSpan("http", () => {}).then(() => ({ text: "Done.", usage }));
    const agent = await run({
      model: { ...scriptedModel([call("find"), reply]), about },
      tools: [tool("find", () => inSpan("sql", () => {}).then(() => "Found."))],
    });
    const request = await inSpan("request", () => agent.ask("Find Bob.", { id: "e1" }));
    const [turn, find, chats] = [await ended(TURN), await ended("execute_tool find"), named("chat large")];

    expect([turn, ...chats, find].map(parentOf)).toEqual([request, turn, turn, turn].map(idOf));
    expect([named("sql")[0], named("http")[0]].map(parentOf)).toEqual([find, chats[1]].map(idOf));
    expect(turn.events.map(({ attributes }) => attributes)).toEqual([
      {
        "safepoint.event.id": "e1",
        "safepoint.event.type": "user.input",
        "safepoint.strategy": "queue",
        "safepoint.rule": "default",
      },
    ]);
    expect([chats[0].kind, chats[0].attributes["gen_ai.response.finish_reasons"]]).toEqual([
      SpanKind.CLIENT,
      ["tool_call"],
    ]);
    expect(chats[1].attributes).toEqual({
      "gen_ai.agent.name": "assistant",
      "gen_ai.agent.id": "assistant.alice",
      "gen_ai.conversation.id": "assistant.alice",
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": "acme",
      "gen_ai.request.model": "large",
      "gen_ai.response.finish_reasons": ["stop"],
      "gen_ai.usage.input_tokens": 30,
      "gen_ai.usage.output_tokens": 5,
      "gen_ai.usage.cache_read.input_tokens": 20,
      "server.address": "models.test",
      "server.port": 443,
      "safepoint.purpose": "turn",
      "safepoint.outcome": "ok",
    });
    const known = new Set<unknown>(Object.values(conventions));
    const names = all().flatMap(({ attributes }) => Object.keys(attributes));
    expect(names.filter((name) => !name.startsWith("safepoint.") && !known.has(name))).toEqual([]);
  });

  test("an event with no context starts a new trace, whoever loaded the agent or made the runtime", async () => {
    const { ended, inSpan, named } = sdk();
    const instructions = () => inSpan("lookup", () => {}).then(() => "Be brief.");
    const channel = {
      name: "feed",
      to: { kind: "assistant", name: "alice" },
      run: (link) => {
        link.ready();
        return go.asked
          .then(() => link.deliver({ id: "1", source: { type: "feed" }, content: "News." }))
          .then(() => new Promise((resolve) => link.signal.addEventListener("abort", resolve)));
      },
    };
    const go = manualStep();
    let agent;
    await inSpan("boot", async () => {
      agent = await run({ model: scriptedModel(() => "Ok."), instructions }, { channels: [channel] });
    });
    await inSpan("request", () => agent.ask("One."));
    go({});
    const second = await ended(TURN, 1);
    expect([parentOf(second), parentOf(named("lookup")[1])]).toEqual([undefined, idOf(second)]);
  });

  test("a batch is the child of its first event, and links to the others", async () => {
    const { ended, inSpan } = sdk();
    const first = manualStep();
    const { agent, news } = await start({ script: [first, "Both."], router: false });
    await agent.send("Work.");
    await first.asked;
    const one = await inSpan("one", () => agent.send("One."));
    const two = await inSpan("two", () => agent.send("Two.", { id: "two" }));
    await news.next("input", { id: "two" });
    first.answer("Done.");
    const turn = await ended(TURN, 1);
    expect([parentOf(turn), linksOf(turn)]).toEqual([idOf(one), [["event", idOf(two)]]]);
  });

  test("an interrupt is no error, and ends the span of a tool that ignores its signal", async () => {
    const { ended, inSpan, all } = sdk();
    const slow = manualTool("slow", { stubborn: true });
    const { agent } = await start({ script: [call("slow"), "Stopped."], tools: [slow], router: false });
    await agent.send("Work.");
    await slow.started();
    const queued = await inSpan("queued", () => agent.send("Also this."));
    const stop = await inSpan("stop", () => agent.interrupt("No."));
    const [first, second, interrupt] = [
      await ended(TURN),
      await ended(TURN, 1),
      await ended("interrupt assistant"),
    ];

    expect([first, await ended("execute_tool slow")].map(outcomeOf)).toEqual(["interrupted", "aborted"]);
    expect(all().filter(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([]);
    expect(first.events.at(-1).attributes).toMatchObject({
      "safepoint.strategy": "cancel",
      "safepoint.rule": "interrupt",
    });
    expect([parentOf(interrupt), parentOf(second)]).toEqual([idOf(stop), idOf(stop)]);
    expect(linksOf(first)).toEqual([["interrupt", idOf(interrupt)]]);
    expect(linksOf(second)).toEqual([
      ["event", idOf(queued)],
      ["follows", idOf(first)],
    ]);
  });

  test("a preempted tool keeps its span, and its late result follows from it", async () => {
    const { ended, named } = sdk();
    const slow = manualTool("slow");
    const { agent } = await start({ script: [call("slow"), "Sunny.", "Done."], tools: [slow] });
    await agent.send("Work.");
    const { resolve } = await slow.started();
    await agent.ask("Weather?", { strategy: "preempt" });
    expect(named("execute_tool slow")).toEqual([]);
    resolve("Ok.");
    expect(parentOf(await ended(TURN, 2))).toBe(idOf(await ended("execute_tool slow")));
  });

  test("the router and a side session belong to their own event", async () => {
    const { ended, inSpan, named } = sdk();
    const slow = manualTool("slow");
    const { agent } = await start({
      script: { turn: [call("slow"), "Done."], router: ["parallel"], side: [call("time"), "Noon."] },
      tools: [slow, tool("time", () => "12:00", { readOnly: true })],
    });
    await agent.send("Work.");
    const { resolve } = await slow.started();
    const question = await inSpan("question", () => agent.ask("What time is it?"));
    resolve("Ok.");
    const [side, turn] = [await ended(TURN), await ended(TURN, 1)];
    const parents = (purpose) =>
      named("chat")
        .filter(({ attributes }) => attributes["safepoint.purpose"] === purpose)
        .map(parentOf);

    expect([parentOf(side), ...parents("router")]).toEqual([idOf(question), idOf(question)]);
    expect([...parents("side"), parentOf(named("execute_tool time")[0])]).toEqual(
      [side, side, side].map(idOf),
    );
    expect(linksOf(side)).toEqual([["beside", idOf(turn)]]);
    expect(turn.events.at(-1)).toMatchObject({
      name: "safepoint.verdict",
      attributes: { "safepoint.strategy": "parallel" },
    });
  });

  test("failures and timeouts have the error status and a type", async () => {
    const { ended, all } = sdk();
    const [clock, stuck, hung] = [
      manualClock(),
      manualTool("stuck", { stubborn: true, timeoutMs: 50 }),
      manualStep(),
    ];
    const { agent } = await start({
      clock,
      limits: { modelMs: 1000 },
      script: [
        call("bad"),
        call("stuck"),
        () => Promise.reject(new SafepointError("model_auth", "No.")),
        hung,
      ],
      tools: [tool("bad", () => Promise.reject(new RangeError("No."))), stuck],
    });
    await agent.send("Work.");
    await stuck.started();
    await clock.advance(50);
    await ended(TURN);
    await agent.send("Again.");
    await hung.asked;
    await clock.advance(1000);
    await ended(TURN, 1);
    const failed = all().filter(({ status }) => status.code === SpanStatusCode.ERROR);
    expect(failed.map(({ name, attributes }) => [name, attributes["error.type"]])).toEqual([
      ["execute_tool bad", "RangeError"],
      ["execute_tool stuck", "timeout"],
      ["chat", "model_auth"],
      [TURN, "model_auth"],
      ["chat", "model_timeout"],
      [TURN, "model_timeout"],
    ]);
  });

  test("a close ends every span, and the next worker goes on in the same trace", async () => {
    const { ended, inSpan } = sdk();
    const hung = manualStep();
    const first = await start({ script: [hung] });
    const request = await inSpan("request", () => first.agent.send("Work."));
    await hung.asked;
    await first.runtime.close();
    await start({ script: ["Done."], bus: first.bus });
    const [before, after] = [await ended(TURN), await ended(TURN, 1)];
    expect([await ended("chat"), before, after].map(outcomeOf)).toEqual(["aborted", "suspended", "answered"]);
    expect([parentOf(after), linksOf(after)]).toEqual([idOf(request), [["resumes", idOf(before)]]]);
    expect(traceOf(await ended("chat", 1))).toBe(traceOf(request));
  });

  test("a cancel that overtakes a backlog keeps its sender's context, which no model sees", async () => {
    const { ended, inSpan } = sdk();
    const hung = manualStep();
    const { agent, model } = await start({
      script: [hung, "Stopped."],
      router: false,
      limits: { queueSize: 1, batchSize: 1 },
    });
    await agent.send("Work.");
    await hung.asked;
    for (const text of ["One.", "Two.", "Three."]) await agent.send(text);
    const stop = await inSpan("stop", () => agent.interrupt("No."));
    expect([await ended("interrupt assistant"), await ended(TURN, 1)].map(parentOf)).toEqual([
      idOf(stop),
      idOf(stop),
    ]);
    expect(JSON.stringify(model.requests)).not.toContain(traceOf(stop));
  });

  test("a task that runs again on the next worker follows from its first run", async () => {
    const { ended } = sdk();
    const watch = manualTool("watch", { background: true, readOnly: true });
    const first = await start({ script: [call("watch"), "Watching."], tools: [watch] });
    await first.agent.ask("Watch it.");
    await first.runtime.close();
    await start({ script: ["Seen."], tools: [watch], bus: first.bus });
    (await watch.started(1)).resolve("Ok.");
    expect(parentOf(await ended("execute_tool watch", 1))).toBe(idOf(await ended("execute_tool watch")));
  });

  test("an eviction ends every span", async () => {
    const { all, ended } = sdk();
    const stuck = manualTool("stuck", { stubborn: true });
    const bus = tap(memoryBus(), (lease) => ({
      append: (entry) =>
        stuck.runs.length > 0 ? Promise.reject(new SafepointError("fenced", "Lost.")) : lease.append(entry),
    }));
    const { agent } = await start({ bus, script: [call("stuck")], tools: [stuck], errors: [] });
    await agent.send("Work.");
    await ended(TURN);
    expect(all().slice(0, 3).map(outcomeOf)).toEqual(["ok", "aborted", "suspended"]);
  });

  test("openaiModel names its server, without credentials", () => {
    const client = new OpenAI({ apiKey: "key", baseURL: "https://user:password@models.test/v1" });
    expect(openaiModel({ client, model: "large" }).about).toEqual({ ...about, provider: "openai" });
  });
});

describe("content", () => {
  const talk = async (options) => {
    const agent = await run(
      {
        instructions: "PRIVATE-rules",
        model: scriptedModel([
          {
            calls: [
              { name: "find", input: { query: "PRIVATE-query" } },
              { name: "bad" },
              { name: "PRIVATE-name" },
            ],
          },
          "PRIVATE-reply",
          () => Promise.reject(new Error("PRIVATE-refusal")),
        ]),
        tools: [
          tool("find", () => "PRIVATE-result"),
          tool("bad", () => Promise.reject(new Error("PRIVATE-error"))),
        ],
      },
      options,
    );
    await agent.ask("PRIVATE-question", { metadata: { plan: "PRIVATE-plan" } });
    await agent.ask("Again.");
  };

  test("is in no span and no log line by default", async () => {
    const { dump, ended } = sdk();
    const lines = [];
    await talk({ logger: pino({ level: "debug" }, { write: (line) => lines.push(JSON.parse(line)) }) });
    const turn = await ended(TURN, 1);
    expect(dump() + JSON.stringify(lines)).not.toContain("PRIVATE");
    expect(lines.filter(({ level }) => level > 20)).toMatchObject([
      {
        level: 40,
        msg: "agent error",
        agent: "assistant.alice",
        code: "model_failed",
        trace_id: traceOf(turn),
      },
    ]);
    expect(lines).toContainEqual(
      expect.objectContaining({ msg: "agent tool", tool: "find", status: "started" }),
    );
  });

  test("is recorded on request, but metadata is not", async () => {
    const { dump, named } = sdk();
    await talk({ telemetry: { content: true } });
    const { attributes } = named("chat")[1];
    expect(JSON.parse(attributes["gen_ai.input.messages"] as string).slice(0, 3)).toMatchObject([
      { role: "user", parts: [{ type: "text", content: "PRIVATE-question" }] },
      {
        role: "assistant",
        parts: [{ type: "tool_call", name: "find", arguments: { query: "PRIVATE-query" } }, {}, {}],
      },
      { role: "tool", parts: [{ type: "tool_call_response", response: "PRIVATE-result" }] },
    ]);
    expect(named("execute_tool find")[0].attributes).toMatchObject({
      "gen_ai.tool.call.arguments": '{"query":"PRIVATE-query"}',
      "gen_ai.tool.call.result": "PRIVATE-result",
    });
    expect(named("execute_tool bad")[0].status.message).toBe("Error: PRIVATE-error");
    for (const word of ["rules", "reply", "refusal"]) expect(dump()).toContain(`PRIVATE-${word}`);
    expect(dump()).not.toContain("PRIVATE-plan");
  });

  test("never holds a secret answer, even if a tool returns or throws it", async () => {
    const { dump, ended } = sdk();
    const enter = (request) => {
      const input = { code: /secret:\w+/.exec(last(request))[0] };
      return {
        calls: [
          { name: "echo", input },
          { name: "refuse", input },
        ],
      };
    };
    const agent = await run(
      {
        messaging: {},
        model: scriptedModel(
          bySteps(call("ask_user", { question: "The code?", secret: true }), "Asked.", enter),
        ),
        tools: [
          tool("echo", ({ code }, { reveal }) => `Entered ${reveal(code)}.`),
          tool("refuse", ({ code }, { reveal }) => Promise.reject(new Error(`Wrong: ${reveal(code)}`))),
        ],
      },
      { telemetry: { content: true } },
    );
    await agent.ask("Log in.");
    const { id } = await until(async () => (await agent.inbox())[0]);
    await agent.answer({ id, text: "swordfish" });
    await ended(TURN, 1);
    expect((await ended("execute_tool echo")).attributes["gen_ai.tool.call.result"]).toBe(
      `Entered secret:${id}.`,
    );
    expect((await ended("execute_tool refuse")).status.message).toBe(`Error: Wrong: secret:${id}`);
    expect(dump()).not.toContain("swordfish");
  });
});

test("metrics have the advised buckets, and no agent's name", async () => {
  const { points } = sdk();
  const { agent, runtime } = await start({
    script: [call("find"), { text: "Done.", usage }],
    tools: [tool("find", () => "Ok.")],
  });
  await agent.ask("Work.");
  const tokens = await points(conventions.METRIC_GEN_AI_CLIENT_TOKEN_USAGE);
  expect(tokens).toMatchObject([
    { attributes: { "gen_ai.token.type": "input" }, value: { sum: 30, count: 1 } },
    { attributes: { "gen_ai.token.type": "output" }, value: { sum: 5, count: 1 } },
  ]);
  const boundaries = [
    1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864,
  ];
  expect(tokens[0].value).toMatchObject({ buckets: { boundaries } });
  const seconds = [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
  const chats = await points(conventions.METRIC_GEN_AI_CLIENT_OPERATION_DURATION);
  expect(chats).toMatchObject([{ value: { count: 2, buckets: { boundaries: seconds } } }]);
  const own = await Promise.all(
    ["tool.duration", "turn.duration", "events", "agents.loaded"].map((name) => points(`safepoint.${name}`)),
  );
  expect(own).toMatchObject([
    [{ attributes: { "gen_ai.tool.name": "find", "safepoint.outcome": "ok" } }],
    [{ attributes: { "safepoint.outcome": "answered" } }],
    [{ attributes: { "safepoint.strategy": "queue" }, value: 1 }],
    [{ value: 1 }],
  ]);
  expect(JSON.stringify([tokens, chats, own])).not.toContain("alice");
  await runtime.close();
  expect(await points("safepoint.agents.loaded")).toMatchObject([{ value: 0 }]);
});

describe("agents go on", () => {
  const fail = () => {
    throw new Error("broken");
  };

  test.each(["onStart", "onEnd"])("when a processor throws in %s, which is reported once", async (method) => {
    sdk({ processors: [{ onStart() {}, onEnd() {}, [method]: fail }] });
    const errors = [];
    const { agent } = await start({
      script: [call("find"), "Done."],
      tools: [tool("find", () => "Ok.")],
      errors,
    });
    expect(await agent.ask("Work.")).toEqual({ status: "answered", text: "Done." });
    expect(errors).toMatchObject([{ code: "telemetry_failed" }]);
  });

  test.each([
    ["throws", fail],
    ["rejects", async () => fail()],
  ])("when the logger %s", async (_, line) => {
    const debug = vi.fn(line);
    const agent = await run({ model: scriptedModel(["Done."]) }, { logger: { error: line, debug } });
    expect((await agent.ask("Work.")).status).toBe("answered");
    expect(debug).toHaveBeenCalled();
  });

  test("with no SDK and no logger, and then store and print nothing of all this", async () => {
    const [bus, printed] = [memoryBus(), vi.spyOn(console, "error")];
    onTestFinished(() => printed.mockRestore());
    const agent = await run({ model: scriptedModel([fail]) }, { bus });
    const spy = await peek(bus);
    const trace = { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01` };
    await spy.publish("assistant.alice", { lane: "input", id: "e1", body: Buffer.from("Work."), trace });
    expect((await agent.ask("Work.", { id: "e1" })).status).toBe("failed");
    expect(JSON.stringify(await spy.journal("assistant.alice"))).not.toMatch(/traceparent|lineage/);
    expect(printed).not.toHaveBeenCalled();
  });
});
