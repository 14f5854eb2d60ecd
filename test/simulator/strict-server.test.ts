import OpenAI from "openai";
import { describe, expect, onTestFinished, test } from "vitest";
import { SafepointError } from "../../base/error.ts";
import { scriptedModel, strictServer } from "../../simulator/index.ts";

const [A, B] = ["aaaaaaaa1", "bbbbbbbb2"];
const system = { role: "system", content: "Be brief." };
const user = { role: "user", content: "Hi" };
const call = (id, fields) => ({ id, type: "function", function: { name: "f", arguments: "{}", ...fields } });
const calls = (...tool_calls) => ({ role: "assistant", content: null, tool_calls });
const result = (id, content = "ok") => ({ role: "tool", tool_call_id: id, content });
const tool = (name) => ({ type: "function", function: { name, parameters: { type: "object" } } });
const step = (call) => [user, calls(call), result(call.id)];

async function start(script = () => "Fine.") {
  const model = scriptedModel(script);
  const server = await strictServer({ models: { test: model, "mistral-small": model } });
  onTestFinished(() => server.close());
  const client = new OpenAI({ baseURL: server.baseURL, apiKey: server.apiKey, maxRetries: 0 });
  const stream = (fields) => client.chat.completions.stream({ model: "test", messages: [user], ...fields });
  const open = (fields) =>
    client.chat.completions.create({ model: "test", messages: [user], stream: true, ...fields });
  const post = async (fields) => {
    const deltas = [];
    for await (const chunk of await open(fields)) deltas.push(chunk.choices[0].delta);
    return deltas;
  };
  return { model, server, client, stream, open, post };
}

describe("a legal request", () => {
  test("reaches the model as a provider-neutral one", async () => {
    const { model, server, post } = await start();
    const image = { type: "image_url", image_url: { url: "data:image/png;base64,AA==" } };
    const look = { role: "user", content: [{ type: "text", text: "Look" }, image] };
    const messages = [system, look, calls(call(A)), result(A), user, user];
    await post({ messages, tools: [tool("f")] });

    expect(server.requests).toEqual([{ model: "test", stream: true, messages, tools: [tool("f")] }]);
    expect(server.rejections).toEqual([]);
    expect(model.requests[0]).toMatchObject({
      purpose: "turn",
      instructions: "Be brief.",
      tools: [{ name: "f", description: "", parameters: { type: "object" } }],
      messages: [
        { role: "user", text: "Look", images: [image.image_url] },
        { role: "assistant", text: "", calls: [{ id: A, name: "f", arguments: "{}" }] },
        { role: "tool", callId: A, text: "ok" },
        { role: "user", text: "Hi" },
        { role: "user", text: "Hi" },
      ],
    });
    expect(model.requests[0].signal.aborted).toBe(false);
  });

  test("gets a stream that the SDK's own helper can assemble", async () => {
    const input = { query: "a long enough 🙂 query" };
    const usage = { inputTokens: 7, outputTokens: 3, cachedTokens: 2 };
    const { stream } = await start([{ text: "On it.", calls: [{ name: "f", input }, { name: "g" }], usage }]);
    const fragments = [];
    const completion = await stream({ stream_options: { include_usage: true } })
      .on("tool_calls.function.arguments.delta", (event) => fragments.push(event.arguments_delta))
      .finalChatCompletion();

    expect(completion.choices[0]).toMatchObject({
      finish_reason: "tool_calls",
      message: {
        content: "On it.",
        tool_calls: [
          { function: { name: "f", arguments: JSON.stringify(input) } },
          { function: { name: "g", arguments: "{}" } },
        ],
      },
    });
    expect(fragments).not.toContain(JSON.stringify(input));
    expect(completion.usage).toMatchObject({ total_tokens: 10, prompt_tokens_details: { cached_tokens: 2 } });
  });

  test("gets text while the model is still at work, and aborts it by hanging up", async () => {
    const { model, open } = await start(({ onText }) => {
      onText("So far");
      return new Promise(() => {});
    });
    for await (const chunk of await open()) {
      expect(chunk.choices[0].delta.content).toBe("So far");
      expect(model.requests[0].signal.aborted).toBe(false);
      break;
    }
    await expect.poll(() => model.requests[0].signal.aborted).toBe(true);
  });

  test("is cut off when the server closes", async () => {
    const { model, server, post } = await start(() => new Promise(() => {}));
    const outcome = post().catch((error) => error);
    await expect.poll(() => model.requests.length).toBe(1);
    await server.close();
    expect(await outcome).toBeInstanceOf(OpenAI.APIConnectionError);
    await expect.poll(() => model.requests[0].signal.aborted).toBe(true);
  });

  test("is cut off when the model takes back its text", async () => {
    const { post } = await start(({ onText, onRetry }) => {
      onText("Wrong");
      onRetry();
      return "Right.";
    });
    await expect(post()).rejects.toThrow(/terminated|Connection error/);
  });
});

describe("the server answers 400 to", () => {
  const mistral = "mistral-small";
  test.each([
    ["a call with no result", { messages: [user, calls(call(A), call(B)), result(A)] }, /no result/],
    ["a message before a result", { messages: [user, calls(call(A)), user, result(A)] }, /before the result/],
    ["results out of order", { messages: [user, calls(call(A), call(B)), result(B), result(A)] }, /is next/],
    ["a second result", { messages: [...step(call(A)), result(A)] }, /no call is open/],
    ["an empty call id", { messages: step(call("")) }, /tool_calls.0.id: .* 9 letters/],
    ["a provider's call id", { messages: step(call("call_0123456789")) }, /9 letters/],
    ["a call id from an earlier turn", { messages: [...step(call(A)), ...step(call(A))] }, /repeats/],
    ["empty tools", { tools: [] }, /tools: must be omitted/],
    ["a tool choice without tools", { tool_choice: "auto" }, /need tools/],
    ["empty calls", { messages: [user, { ...calls(), content: "Hi" }, user] }, /tool_calls: must be omitted/],
    ["an empty assistant message", { messages: [user, { role: "assistant", content: "" }, user] }, /neither/],
    ["a null result", { messages: [user, calls(call(A)), result(A, null)] }, /messages.2.content/],
    ["an illegal tool name", { tools: [tool("a.b")] }, /tools.0.function.name/],
    ["an illegal name in history", { messages: step(call(A, { name: "a b" })) }, /0.function.name/],
    ["a name that is too long", { messages: step(call(A, { name: "a".repeat(65) })) }, /1 to 64/],
    ["empty arguments", { messages: step(call(A, { arguments: "" })) }, /not a JSON object/],
    ["cut arguments", { messages: step(call(A, { arguments: '{"a' })) }, /not a JSON object/],
    ["two system messages", { messages: [system, system, user] }, /one system message/],
    ["a late system message", { messages: [user, system, user] }, /must come first/],
    ["an assistant message last", { messages: [user, { role: "assistant", content: "Hi" }] }, /last message/],
    ["an unknown field on a message", { messages: [{ ...user, text: "Hi" }] }, /Unrecognized key/],
    ["two user messages, for Mistral", { model: mistral, messages: [user, user] }, /after a user/],
    [
      "a user after a result, for Mistral",
      { model: mistral, messages: [...step(call(A)), user] },
      /after a tool/,
    ],
    ["a request that does not stream", { stream: false }, /only streams/],
  ])("%s", async (_, fields, why) => {
    const { model, server, post } = await start();
    await expect(post(fields)).rejects.toMatchObject({
      status: 400,
      error: { type: "invalid_request_error", message: expect.stringMatching(why) },
    });
    expect(server.rejections).toEqual([expect.stringMatching(why)]);
    expect(model.requests).toEqual([]);
  });

  test("a body that is not JSON", async () => {
    const { server } = await start();
    const headers = { authorization: `Bearer ${server.apiKey}` };
    const response = await fetch(`${server.baseURL}/chat/completions`, {
      method: "POST",
      headers,
      body: "{",
    });
    expect(response.status).toBe(400);
    expect(server.rejections).toEqual([expect.stringMatching(/JSON/)]);
  });

  test("reasoning or a signature that is dropped, altered or sent to another model", async () => {
    const { server, post } = await start([{ reasoning: "Hmm.", calls: [{ name: "f" }] }, "Fine."]);
    const [{ reasoning_content }, { tool_calls }] = await post();
    const signed = { ...call(A), extra_content: tool_calls[0].extra_content };
    const replay = (call, reasoning_content, model = "test") =>
      post({ model, messages: [user, { ...calls(call), reasoning_content }, result(A)] });

    await expect(replay(call(A), undefined)).rejects.toThrow(/400 messages.1.reasoning_content/);
    await expect(replay(signed, "Other.")).rejects.toThrow(/400 messages.1.reasoning_content/);
    await expect(replay(call(A), reasoning_content)).rejects.toThrow(/400 .*extra_content/);
    await expect(replay(signed, reasoning_content, mistral)).rejects.toThrow(/400 .*reasoning_content/);
    await replay(signed, reasoning_content);
    expect(server.rejections).toHaveLength(4);
  });
});

describe("other failures", () => {
  test("a wrong key gets 401", async () => {
    const { server, client } = await start();
    const { completions } = client.withOptions({ apiKey: "wrong" }).chat;
    await expect(completions.create({ model: "test", messages: [user], stream: true })).rejects.toMatchObject(
      {
        status: 401,
      },
    );
    expect(server.requests).toEqual([]);
  });

  test.each(["missing", "constructor"])("the unknown model %s gets 404", async (model) => {
    const { post } = await start();
    await expect(post({ model })).rejects.toMatchObject({ status: 404, code: "model_not_found" });
  });

  test("another endpoint gets 404", async () => {
    const { client } = await start();
    await expect(client.models.list()).rejects.toMatchObject({ status: 404 });
  });

  test.each([
    [new SafepointError("model_rate_limit", "Slow down."), { status: 429 }],
    [new SafepointError("model_overflow", "Too long."), { status: 400, code: "context_length_exceeded" }],
    [new Error("Broken."), { status: 500 }],
  ])("a model that throws %s gives an HTTP error", async (error, expected) => {
    const { server, post } = await start(() => Promise.reject(error));
    await expect(post()).rejects.toMatchObject({ ...expected, error: { message: error.message } });
    expect(server.rejections).toEqual([]);
  });

  test("a model that throws after some text gives an error inside the stream", async () => {
    const { post } = await start(({ onText }) => {
      onText("So far");
      throw new Error("Broken.");
    });
    await expect(post()).rejects.toMatchObject({ status: undefined, code: 500, message: "Broken." });
  });
});
