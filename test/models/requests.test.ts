import OpenAI, { AzureOpenAI } from "openai";
import { describe, expect, onTestFinished, test } from "vitest";
import { openaiModel } from "../../models/openai/openai-model.ts";
import { scriptedModel, strictServer } from "../../simulator/index.ts";
import { API_KEY, connect, DONE, delta, fails, fakeServer, finish, says, streams } from "./fake-server.ts";

const [A, B] = ["aaaaaaaa1", "bbbbbbbb2"];
const user = (text, images) => ({ role: "user", text, images });
const call = (id, fields) => ({ id, name: "f", arguments: "{}", ...fields });
const calls = (...calls) => ({ role: "assistant", text: "", calls });
const result = (callId, text = "ok") => ({ role: "tool", callId, text });
const tool = { name: "f", description: "Does it.", parameters: { type: "object", properties: {} } };
const image = { url: "data:image/png;base64,AA==" };
const imagePart = { type: "image_url", image_url: image };
const roles = (body) => body.messages.map(({ role }) => role);

/** The history that follows a reply, with our ids on its calls. */
const after = ({ text, calls, native }) => [
  user("Hi"),
  { role: "assistant", text, native, calls: calls.map((call, index) => ({ ...call, id: [A, B][index] })) },
  ...calls.map((_, index) => result([A, B][index])),
];

async function strict(names, script = () => "Fine.") {
  const model = scriptedModel(script);
  const server = await strictServer({ models: Object.fromEntries(names.map((name) => [name, model])) });
  onTestFinished(() => server.close());
  return server;
}

/** The body of a request that the strict server has accepted. */
async function bodyOf(request, options = {}) {
  const server = await strict([options.model ?? "test"]);
  await connect(server, options).generate(request);
  return server.requests[0];
}

describe("a request", () => {
  test("has one system message, then each call with its result under our own id", async () => {
    const messages = [user("Hi"), calls(call(A), call(B)), result(A, "one"), result(B, "two"), user("And?")];
    const wireCall = (id) => ({ id, type: "function", function: { name: "f", arguments: "{}" } });
    expect(await bodyOf({ instructions: "Be brief.", messages, tools: [tool] })).toEqual({
      model: "test",
      stream: true,
      stream_options: { include_usage: true },
      tools: [{ type: "function", function: tool }],
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: "Hi" },
        { role: "assistant", content: null, tool_calls: [wireCall(A), wireCall(B)] },
        { role: "tool", tool_call_id: A, content: "one" },
        { role: "tool", tool_call_id: B, content: "two" },
        { role: "user", content: "And?" },
      ],
    });
  });

  test("leaves out empty instructions, tools, calls and assistant messages", async () => {
    const body = await bodyOf({
      messages: [user("a"), { ...calls(), text: "b" }, user("c"), calls(), user("d")],
    });
    expect(body).not.toHaveProperty("tools");
    expect(body.messages).toEqual([
      { role: "user", content: "a" },
      { role: "assistant", content: "b" },
      { role: "user", content: "c" },
      { role: "user", content: "d" },
    ]);
  });

  test("puts words in an empty tool result", async () => {
    const body = await bodyOf({ messages: [user("Hi"), calls(call(A)), result(A, "")] });
    expect(body.messages[2].content).toBe("(no output)");
  });

  test.each([
    [{ name: "multi_tool_use.parallel" }, { name: "multi_tool_use_parallel" }],
    [{ name: "天気 now" }, { name: "___now" }],
    [{ name: "x".repeat(100) }, { name: "x".repeat(64) }],
    [{ name: "" }, { name: "unnamed" }],
    [{ arguments: "" }, { arguments: "{}" }],
    [{ arguments: '{"to": "Bo' }, { arguments: "{}" }],
  ])("replays a call with %j in a legal form", async (fields, legal) => {
    const body = await bodyOf({ messages: [user("Hi"), calls(call(A, fields)), result(A)] });
    expect(body.messages[1].tool_calls[0].function).toMatchObject(legal);
  });

  test("replaces half an emoji, and keeps a whole one", async () => {
    const body = await bodyOf({ messages: [user("🙂🙂".slice(0, 3))] });
    expect(body.messages[0].content).toBe("🙂\uFFFD");
  });

  test("sends images as parts", async () => {
    const body = await bodyOf({ messages: [user("Look", [image]), user("", [image]), user("Plain", [])] });
    expect(body.messages.map(({ content }) => content)).toEqual([
      [{ type: "text", text: "Look" }, imagePart],
      [imagePart],
      "Plain",
    ]);
  });

  test("carries params, but those about tools only with tools", async () => {
    const params = { temperature: 0, tool_choice: "auto", parallel_tool_calls: false };
    expect(await bodyOf({ tools: [tool] }, { params })).toMatchObject(params);
    expect(await bodyOf({ tools: [] }, { params })).toMatchObject({ temperature: 0 });
  });

  test("converts a message and a tool's schema only once", async () => {
    let reads = 0;
    // Each request reads a call's `native`, to choose its id.
    const get = (object, key) => (key === "native" || ++reads) && object[key];
    const counted = (object) => new Proxy(object, { get });
    const request = {
      messages: [user("Hi"), calls(counted(call(A))), result(A)],
      tools: [{ ...tool, parameters: counted(tool.parameters) }],
    };
    const { generate } = connect(await strict(["test"]));
    await generate(request);
    const first = reads;
    await generate(request);
    expect(first).toBeGreaterThan(0);
    expect(reads).toBe(first);
  });

  test("goes to Azure's deployment with Azure's key", async () => {
    const server = await fakeServer(says("Hello."));
    const endpoint = `http://${server.host}`;
    const client = new AzureOpenAI({
      endpoint,
      baseURL: null,
      apiKey: API_KEY,
      apiVersion: "v",
      deployment: "d",
    });
    expect(await connect(server, { client }).generate()).toMatchObject({ text: "Hello." });
    expect(server.received[0].request.url).toBe("/openai/deployments/d/chat/completions?api-version=v");
    expect(server.received[0].request.headers["api-key"]).toBe(API_KEY);
  });
});

describe("roles", () => {
  const messages = [user("a"), user("b"), calls(call(A)), result(A), user("c"), user("d", [image])];
  const alternating = ["user", "assistant", "tool", "assistant", "user"];

  test.each(["mistral-large", "mistralai/Devstral-Small"])(
    "alternate for %s, call after call",
    async (model) => {
      const server = await strict([model]);
      const { generate } = connect(server, { model });
      await generate({ messages });
      await generate({ messages });
      const [first, second] = server.requests;
      expect(roles(first)).toEqual(alternating);
      expect(first.messages[0].content).toBe("a\n\nb");
      expect(first.messages[4].content).toEqual([
        { type: "text", text: "c" },
        { type: "text", text: "d" },
        imagePart,
      ]);
      expect(second).toEqual(first);
    },
  );

  test("alternate for a base URL that names Mistral", async () => {
    const server = await fakeServer(says("Fine."));
    await connect({ ...server, baseURL: `http://${server.host}/mistral/v1` }).generate({ messages });
    expect(roles(server.received[0].body)).toEqual(alternating);
  });

  test("are left alone for other models", async () => {
    expect(roles(await bodyOf({ messages }))).toEqual(roles({ messages }));
  });

  test("follow the option before the name", async () => {
    expect(roles(await bodyOf({ messages }, { alternateRoles: true }))).toEqual(alternating);
    await expect(bodyOf({ messages }, { model: "mistral", alternateRoles: false })).rejects.toThrow(
      /Mistral's/,
    );
  });
});

describe("reasoning", () => {
  const thinks = [{ reasoning: "Hmm.", calls: [{ name: "f" }, { name: "g" }] }, "Fine."];

  test("goes back with its signature to the model that made it", async () => {
    const server = await strict(["test"], thinks);
    const reply = await connect(server).generate();
    expect(reply.native.origin).toBe(`${new URL(server.baseURL).host}/test`);
    await connect(server).generate({ messages: JSON.parse(JSON.stringify(after(reply))) });
    expect(server.requests[1].messages[1]).toMatchObject({
      reasoning_content: "Hmm.",
      tool_calls: [{ extra_content: { google: { thought_signature: expect.any(String) } } }, {}],
    });
  });

  test("goes to no other model or server", async () => {
    const [server, elsewhere] = [await strict(["test", "other"], thinks), await strict(["test"])];
    const messages = after(await connect(server).generate());
    await connect(server, { model: "other" }).generate({ messages });
    await connect(elsewhere).generate({ messages });
    expect(JSON.stringify([server.requests, elsewhere.requests])).not.toMatch(
      /reasoning_content|extra_content/,
    );
  });

  test.each([
    [{ reasoning_content: "" }, ["reasoning_content"]],
    [{ reasoning: "Hmm." }, []],
    [{ content: [{ type: "thinking", thinking: "Hmm." }] }, []],
  ])("that came as %j goes back as %j", async (thought, fields) => {
    const tool_calls = [{ id: "x", function: { name: "f" } }];
    const server = await fakeServer(streams(delta(thought), delta({ tool_calls }), finish(), DONE));
    const { generate } = connect(server);
    await generate({ messages: after(await generate()) });
    expect(Object.keys(server.received[1].body.messages[1])).toEqual([
      ...fields,
      "role",
      "content",
      "tool_calls",
    ]);
  });
});

describe("stream_options", () => {
  const refusal = (field) => fails(422, { object: "error", message: { detail: [{ loc: ["body", field] }] } });
  const asked = (server) => server.received.map(({ body }) => "stream_options" in body);

  test("is dropped for good once a server refuses it, at no cost in retries", async () => {
    const server = await fakeServer(refusal("stream_options"), says("Fine."));
    const { generate, streamed } = connect(server, { retries: 0 });
    await generate();
    await generate();
    expect(asked(server)).toEqual([true, false, false]);
    expect(streamed).toEqual(["Fine.", "Fine."]);
  });

  test("is kept if it was not what the server minded", async () => {
    const server = await fakeServer(refusal("stream_options"), refusal("seed"));
    const { failure } = connect(server);
    expect((await failure()).message).toContain("seed");
    await failure();
    expect(asked(server)).toEqual([true, false, true]);
  });
});

describe("options", () => {
  const client = (baseURL = "http://127.0.0.1/v1") => new OpenAI({ baseURL, apiKey: API_KEY });

  test.each([
    ["no client", { client: undefined }, /client: .*new OpenAI\(\)/],
    ["the class for a client", { client: OpenAI }, /client: /],
    ["a base URL with no scheme", { client: client("localhost:8000/v1") }, /baseURL must start with http/],
    ["no model", { model: undefined }, /model: must be a model's name/],
    ["a blank model", { model: " " }, /model: /],
    ["params that set our fields", { params: { stream: false } }, /params: cannot set .*stream/],
    ["params that are not JSON", { params: { seed: 1n } }, /params.seed/],
    ["a timeout of zero", { idleTimeoutMs: 0 }, /idleTimeoutMs/],
    ["negative retries", { retries: -1 }, /retries/],
    ["a fractional concurrency", { concurrency: 1.5 }, /concurrency/],
    ["an unknown key", { temperature: 0 }, /temperature/],
  ])("are refused with %s", (_, options, problem) => {
    expect(() => openaiModel({ client: client(), model: "test", ...options })).toThrow(
      expect.objectContaining({ code: "invalid_config", message: expect.stringMatching(problem) }),
    );
  });
});
