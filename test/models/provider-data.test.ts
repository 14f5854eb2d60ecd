import OpenAI from "openai";
import { openaiModel, responsesModel } from "safepoint";
import { describe, expect, test } from "vitest";
import { start } from "../support/harness.ts";
import { connect, DONE, delta, fails, fakeServer, finish, says, streams } from "./fake-server.ts";

const user = { role: "user", text: "Hi" };
const calling = (id, name = "weather") =>
  delta({ tool_calls: [{ index: 0, id, function: { name, arguments: "{}" } }] });
/** A reply's calls under our ids, and their results. */
const exchange = ({ text = "", calls, native }, id) => [
  { role: "assistant", text, native, calls: calls.map((call) => ({ ...call, id })) },
  { role: "tool", callId: id, text: "Sunny." },
];
const foreign = exchange({ calls: [{ name: "search", arguments: "{}" }] }, "foreign01");
const idsIn = ({ messages }) =>
  messages.flatMap((message) => message.tool_calls?.map(({ id }) => id) ?? message.tool_call_id ?? []);
const refusal = (message) => fails(400, { error: { message } });

/** Gets a reply for each answer, and returns the body of the request that replays them all. */
async function replayed(answers, options, earlier = []) {
  const server = await fakeServer(...answers, says("Done."));
  const { generate } = connect(server, options);
  const messages = [user, ...earlier];
  for (const index of answers.keys()) messages.push(...exchange(await generate(), `ours0000${index}`));
  await generate({ messages });
  return server.received.at(-1).body;
}

test("OpenRouter's reasoning details go back joined, with the ids that they name", async () => {
  const piece = (fields) => delta({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
  const sealed = { type: "reasoning.encrypted", id: "tool_1", data: "abc", index: 1 };
  const answer = streams(
    ...[piece({ text: "Let me " }), piece({ text: "see.", signature: null }), piece({ signature: "sig" })],
    ...[delta({ reasoning_details: [sealed] }), calling("tool_1"), finish("tool_calls"), DONE],
  );
  const body = await replayed([answer, answer]);
  expect(body.messages[1].reasoning_details).toEqual([
    { type: "reasoning.text", index: 0, text: "Let me see.", signature: "sig" },
    sealed,
  ]);
  // An id that repeats would be refused.
  expect(idsIn(body)).toEqual(["tool_1", "tool_1", "ours00001", "ours00001"]);
  expect((await connect(await fakeServer(answer)).generate()).reasoning).toBe("Let me see.");
});

describe("Kimi gets ids of its own form, numbered through the conversation", () => {
  const twice = (...ids) => ids.flatMap((id) => [id, id]);
  const answer = streams(calling("functions.weather:0"), finish("tool_calls"));

  test("once it has written one, whatever it is named", async () => {
    expect(idsIn(await replayed([answer, answer], {}, foreign))).toEqual(
      twice("functions.search:0", "functions.weather:1", "functions.weather:2"),
    );
  });

  test("for another model's calls", async () => {
    expect(idsIn(await replayed([], { model: "Kimi-K2" }, foreign))).toEqual(twice("functions.search:0"));
  });
});

describe("after a change of model", () => {
  const signature = (message) => message.tool_calls[0].extra_content?.google.thought_signature;
  const cases = [
    ["deepseek-v4", "Missing `reasoning_content` field", (message) => message.reasoning_content],
    ["gemini-3-pro", "Function call is missing a thought_signature", signature],
  ];

  test.each(cases)("%s gets what it needs with each call", async (model, _, read) => {
    expect(read((await replayed([], { model }, foreign)).messages[1])).toBeTruthy();
  });

  test.each(cases)("a server that wants what %s does gets it from then on", async (_, words, read) => {
    const server = await fakeServer((response, { body }) =>
      (read(body.messages[1]) ? says("Ok.") : refusal(words))(response),
    );
    const { generate } = connect(server, { retries: 0 });
    for (const _ of [1, 2]) await generate({ messages: [user, ...foreign] });
    expect(server.received).toHaveLength(3);
  });

  test("a host of DeepSeek's models that refuses the field gets none", async () => {
    const server = await fakeServer(refusal("property 'reasoning_content' is unsupported"), says("Ok."));
    await connect(server, { model: "deepseek-r1" }).generate({ messages: [user, ...foreign] });
    expect(server.received[1].body.messages[1]).not.toHaveProperty("reasoning_content");
  });

  test("a template that wants alternating roles gets them", async () => {
    const server = await fakeServer(
      fails(500, { error: { message: "Conversation roles must alternate" } }),
      says("Ok."),
    );
    await connect(server, { retries: 0 }).generate({ messages: [user, user] });
    expect(server.received[1].body.messages).toEqual([{ role: "user", content: "Hi\n\nHi" }]);
  });
});

describe("a schema that OpenAI would refuse goes in a form that it takes", () => {
  const sent = async (parameters) => {
    const server = await fakeServer(says("Ok."));
    await connect(server).generate({ tools: [{ name: "f", description: "", parameters }] });
    return server.received[0].body.tools[0].function.parameters;
  };

  test("an array with no items, at any depth", async () => {
    const example = { type: "array" };
    const properties = {
      type: { anyOf: [{ type: ["array", "null"] }], default: example },
      pair: { type: "array", items: [{ type: "string" }] },
    };
    expect(await sent({ type: "object", properties, $defs: { list: { type: "array" } } })).toEqual({
      type: "object",
      properties: {
        type: { anyOf: [{ type: ["array", "null"], items: {} }], default: example },
        pair: { type: "array", prefixItems: [{ type: "string" }], items: {} },
      },
      $defs: { list: { type: "array", items: {} } },
    });
  });

  test("a choice at the top", async () => {
    const branch = (kind, key) => ({
      properties: { kind: { const: kind }, [key]: { type: "string" } },
      required: [key],
    });
    expect(await sent({ type: "object", oneOf: [branch("a", "id"), branch("b", "path")] })).toEqual({
      type: "object",
      properties: {
        kind: { anyOf: [{ const: "a" }, { const: "b" }] },
        id: { type: "string" },
        path: { type: "string" },
      },
      description: expect.stringMatching(/must also match.*"required":\["path"\]/),
    });
  });
});

describe("responsesModel", () => {
  const completed = (...output) => ({
    type: "response.completed",
    response: { status: "completed", output },
  });
  const message = { type: "message", content: [{ type: "output_text", text: "Hi." }] };
  const on = (server) => connect(server, { retries: 0 }, responsesModel);

  test("takes a finished call that is still marked in_progress", async () => {
    const item = { type: "function_call", status: "in_progress", name: "f", arguments: '{"a":1}' };
    const { calls } = await on(await fakeServer(streams(completed(item)))).generate();
    expect(calls).toEqual([{ name: "f", arguments: '{"a":1}' }]);
  });

  test("marks a reply as truncated that has used its whole limit, whatever its status", async () => {
    const { type, response } = completed(message);
    const { generate } = on(
      await fakeServer(
        streams({ type, response: { ...response, usage: { input_tokens: 1, output_tokens: 20 } } }),
      ),
    );
    expect([(await generate({ maxTokens: 20 })).truncated, (await generate()).truncated]).toEqual([
      true,
      undefined,
    ]);
  });

  test.each([
    "Encrypted content is not supported with this model.",
    "Unknown parameter: 'include'.",
    "include is not supported",
  ])("stops asking for encrypted reasoning after the refusal: %s", async (words) => {
    const server = await fakeServer(refusal(words), streams(completed(message)));
    const { generate } = on(server);
    for (const _ of [1, 2]) await generate();
    expect(server.received.map(({ body }) => body.include)).toEqual([
      ["reasoning.encrypted_content"],
      undefined,
      undefined,
    ]);
  });

  const BROKE = { code: "server_error", message: "An error occurred. Please include the request ID req_1." };
  const halfway = (error) =>
    streams(
      { type: "response.output_text.delta", delta: "Ha" },
      { type: "response.failed", response: { error } },
    );

  test.each([
    ["a 500", fails(500, { error: BROKE })],
    ["a failed response", halfway(BROKE)],
    ["a failed response that names the field", halfway({ ...BROKE, message: "Lost 'include'." })],
  ])("retries %s as it was, and goes on asking for encrypted reasoning", async (_, answer) => {
    const server = await fakeServer(answer, streams(completed(message)));
    const { generate, pause, clock } = connect(server, { retries: 1 }, responsesModel);
    const reply = generate();
    await clock.advance(await pause());
    await reply;
    expect(server.received[1].body.include).toEqual(["reasoning.encrypted_content"]);
  });

  test.each([
    {
      type: "response.incomplete",
      response: { output: [message], incomplete_details: { reason: "upstream" } },
    },
    { type: "response.completed", response: { output: [message], status: "cancelled" } },
  ])("fails on a response that ends in an unknown way", async (event) => {
    expect(await on(await fakeServer(streams(event))).failure()).toMatchObject({ code: "model_failed" });
  });
});

describe("usage", () => {
  const counts = (output) => ({
    prompt_tokens: 50,
    completion_tokens: output,
    prompt_tokens_details: { cached_tokens: 30, cache_write_tokens: 15 },
    completion_tokens_details: { reasoning_tokens: 4 },
  });
  const agentOn = ({ baseURL, apiKey }) =>
    start({ model: openaiModel({ client: new OpenAI({ baseURL, apiKey }), model: "test" }) });
  const usages = (news) =>
    news.of("usage").map(({ v, seq, at, type, turnId: _turn, answers: _answers, ...usage }) => usage);

  test("names the model, and counts an attempt that was of no use", async () => {
    const server = await fakeServer(
      streams(finish(), { usage: counts(4) }),
      streams(delta({ content: "Hi." }), finish(), { usage: counts(6) }),
    );
    const { agent, news } = await agentOn(server);
    await agent.ask("Hi.");
    const usage = {
      purpose: "turn",
      model: "test",
      inputTokens: 50,
      cachedTokens: 30,
      cacheWriteTokens: 15,
      reasoningTokens: 4,
    };
    await expect
      .poll(() => usages(news))
      .toEqual([
        { ...usage, outputTokens: 4 },
        { ...usage, outputTokens: 6 },
      ]);
    expect((await agent.status()).tokens).toBe(110);
  });

  test("estimates a call that is stopped", async () => {
    const server = await fakeServer((response) =>
      response.writeHead(200).write(`data: ${JSON.stringify(delta({ content: "x".repeat(70) }))}\n\n`),
    );
    const { agent, news } = await agentOn(server);
    await agent.send("y".repeat(350));
    await news.next("text");
    await agent.interrupt();
    await expect
      .poll(() => usages(news))
      .toEqual([
        {
          purpose: "turn",
          model: "test",
          inputTokens: 104,
          outputTokens: 20,
          estimated: true,
          stopped: true,
        },
      ]);
  });

  test("of a router call is bounded", async () => {
    const server = await fakeServer(() => {}, says("queue"));
    const { agent } = await agentOn(server);
    await agent.send("Work.");
    await server.hasReceived(1);
    await agent.send("And then?");
    await server.hasReceived(2);
    expect(server.received.map(({ body }) => body.max_tokens)).toEqual([undefined, 512]);
  });
});
