import { inspect } from "node:util";
import { aiSdkModel } from "safepoint/ai-sdk";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { until } from "../support/harness.ts";
import { SDKS } from "./ai-sdk-rig.ts";
import { API_KEY, begins, DONE, delta, fails, fakeServer, finish, streams, text } from "./fake-server.ts";
import { candidate } from "./gemini-server.ts";
import { begin, user } from "./responses-rig.ts";

const block = (index, content_block, ...deltas) => [
  { type: "content_block_start", index, content_block },
  ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
  { type: "content_block_stop", index },
];
const words = (index, text) => block(index, { type: "text", text: "" }, { type: "text_delta", text });
const thought = (index, thinking, signature) =>
  block(
    index,
    { type: "thinking", thinking: "" },
    { type: "thinking_delta", thinking },
    { type: "signature_delta", signature },
  );
const toolUse = (index, ...pieces) =>
  block(
    index,
    { type: "tool_use", id: `toolu_${index}`, name: "look", input: {} },
    ...pieces.map((partial_json) => ({ type: "input_json_delta", partial_json })),
  );
const usage = { input_tokens: 5, cache_read_input_tokens: 100, cache_creation_input_tokens: 20 };
const messageStart = { type: "message_start", message: { id: "msg_1", usage } };
const claudeEnds = (stop_reason, ...blocks) =>
  streams(
    messageStart,
    ...blocks.flat(),
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 7 } },
    { type: "message_stop" },
  );
const created = { type: "response.created", response: { id: "r", created_at: 1, model: "gpt-5" } };
const functionCall = { type: "function_call", id: "fc", call_id: "c", name: "look", arguments: "{}" };
const responsesCall = [
  created,
  { type: "response.output_item.added", output_index: 0, item: functionCall },
  { type: "response.output_item.done", output_index: 0, item: { ...functionCall, status: "completed" } },
];
const responseEnds = (type, fields = {}) => ({
  type: `response.${type}`,
  sequence_number: 1,
  response: { usage: { input_tokens: 1, output_tokens: 1 }, ...fields },
});

const FINE = {
  claude: claudeEnds("end_turn", words(0, "Fine.")),
  gemini: streams(candidate([{ text: "Fine." }], "STOP")),
  responses: streams(...responsesCall, responseEnds("completed")),
  chat: streams(text("Fine."), finish(), DONE),
};
const HALF = {
  claude: [messageStart, ...words(0, "Half")],
  gemini: [candidate([{ text: "Half" }])],
  responses: responsesCall,
  chat: [text("Half")],
};
const PROVIDERS = Object.keys(FINE);
const look = { name: "look", description: "Looks.", parameters: { type: "object" } };
const thinking = (budgetTokens) => ({
  providerOptions: { anthropic: { thinking: { type: "enabled", budgetTokens } } },
});

/** A reply as the transcript has it, with its results. */
const replayed = ({ text, calls, native }, changes = {}) => [
  user("Hi"),
  {
    role: "assistant",
    text,
    native,
    calls: calls.map((call, id) => ({ ...call, id: `c${id}` })),
    ...changes,
  },
  ...calls.map((_, id) => ({ role: "tool", callId: `c${id}`, text: "Seen." })),
  user("And?"),
];

describe.each(SDKS)("with the AI SDK $version", (sdk) => {
  async function on(provider, answers = [FINE[provider]], { settings, ...options } = {}) {
    const server = await fakeServer(...answers);
    const model = aiSdkModel({ model: sdk[provider](server, settings), retries: 0, ...options });
    const sent = async (fields) => {
      await begin(model, fields).reply;
      return server.received.at(-1).body;
    };
    return { server, model, sent, call: (fields = {}) => begin(model, fields) };
  }

  describe("a reply", () => {
    const interleaved = claudeEnds(
      "tool_use",
      thought(0, "First.", "sig-1"),
      words(1, "Let me "),
      block(2, { type: "redacted_thinking", data: "hidden" }),
      thought(3, "Second.", "sig-2"),
      words(4, "look."),
      toolUse(5, '{"at":', '"it"}'),
    );
    const shapeOf = ({ messages }) =>
      messages[1].content.map(({ signature, data, text, id }) => signature ?? data ?? text ?? id);

    test("streams its text and reasoning, and counts the cache", async () => {
      const onUsage = vi.fn();
      const { reply, streamed, thoughts } = (await on("claude", [interleaved])).call({ onUsage });
      const usage = { inputTokens: 125, outputTokens: 7, cachedTokens: 100, cacheWriteTokens: 20 };
      expect(await reply).toMatchObject({
        text: "Let me look.",
        reasoning: "First.\n\nSecond.",
        calls: [{ name: "look", arguments: '{"at":"it"}' }],
        usage,
      });
      expect([streamed, thoughts.join("")]).toEqual([["Let me ", "look."], "First.\n\nSecond."]);
      expect(onUsage).toHaveBeenCalledWith(expect.objectContaining(usage));
    });

    test("counts reasoning tokens, even if it is then filtered", async () => {
      const usageMetadata = { promptTokenCount: 9, candidatesTokenCount: 2, thoughtsTokenCount: 30 };
      const onUsage = vi.fn();
      const { call } = await on("gemini", [streams({ ...candidate([], "SAFETY"), usageMetadata })]);
      expect((await call({ onUsage }).error).code).toBe("model_rejected");
      expect(onUsage.mock.lastCall).toMatchObject([
        { inputTokens: 9, outputTokens: 32, reasoningTokens: 30 },
      ]);
    });

    test("goes back in order with its signatures, to the same model on the same host only", async () => {
      const { call, sent, server } = await on("claude", [interleaved]);
      const messages = replayed(await call().reply);
      expect(shapeOf(await sent({ messages }))).toEqual([
        "sig-1",
        "Let me ",
        "hidden",
        "sig-2",
        "look.",
        "c0",
      ]);

      await begin(aiSdkModel({ model: sdk.claude(server, {}, "claude-opus-4-5") }), { messages }).reply;
      expect(shapeOf(server.received.at(-1).body)).toEqual(["Let me look.", "c0"]);
      expect(shapeOf(await (await on("claude")).sent({ messages }))).toEqual(["Let me look.", "c0"]);
    });

    test.each([
      ["Let", ["Let", "c0"]],
      ["", ["c0"]],
    ])("goes back with the text %j that a clip left", async (text, expected) => {
      const { call, sent } = await on("claude", [interleaved]);
      expect(shapeOf(await sent({ messages: replayed(await call().reply, { text }) }))).toEqual(expected);
    });

    test("goes back without Claude's thinking once what came before it has changed", async () => {
      const { call, sent } = await on("claude", [interleaved]);
      const messages = replayed(await call().reply);
      for (const change of [
        { tools: [look] },
        { instructions: "New." },
        { messages: messages.with(0, user("Oh")) },
      ])
        expect(shapeOf(await sent({ messages, ...change }))).toEqual(["Let me ", "look.", "c0"]);
    });

    test("goes back without its think tags, or the signature of the text that had them", async () => {
      const parts = [{ text: "<think>Hm.</think>Yes." }, { text: "", thoughtSignature: "sig" }];
      const { call, sent } = await on("gemini", [streams(candidate(parts, "STOP"))]);
      const { contents } = await sent({ messages: replayed(await call().reply) });
      expect(contents[1].parts).toEqual([{ text: "Yes." }]);
    });

    test("goes back without reasoning that nothing follows", async () => {
      const { call, sent } = await on("claude", [
        claudeEnds("max_tokens", words(0, "So"), thought(1, "Hm", "s")),
      ]);
      expect(shapeOf(await sent({ messages: replayed(await call().reply) }))).toEqual(["So"]);
    });

    test("goes back without its reasoning if the server refuses a signature", async () => {
      const message = "messages.1.content.0: Invalid `signature` in `thinking` block";
      const refusal = fails(400, { type: "error", error: { type: "invalid_request_error", message } });
      const { call, sent } = await on("claude", [interleaved, refusal, FINE.claude], thinking(2000));
      const body = await sent({ messages: replayed(await call().reply) });
      expect([shapeOf(body), body.thinking]).toEqual([["Let me ", "look.", "c0"], { type: "disabled" }]);
    });

    test("has no call that the provider ran itself", async () => {
      const parts = [
        { executableCode: { language: "PYTHON", code: "print(2)" } },
        { codeExecutionResult: { outcome: "OUTCOME_OK", output: "2" } },
        { text: "It is 2." },
      ];
      const { call } = await on("gemini", [streams(candidate(parts, "STOP"))]);
      expect(await call().reply).toMatchObject({ text: "It is 2.", calls: [] });
    });

    test.each([[[]], [['{"at":']]])("has no whole call if the limit cut it at %j", async (pieces) => {
      const { call } = await on("claude", [claudeEnds("max_tokens", toolUse(0), toolUse(1, ...pieces))]);
      const { calls, truncated } = await call().reply;
      expect([calls[0].arguments, truncated]).toEqual(["{}", true]);
      expect(() => JSON.parse(calls[1].arguments)).toThrow();
    });
  });

  describe("a request", () => {
    test("has the call settings and headers", async () => {
      const { sent, server } = await on("gemini", undefined, {
        temperature: 0,
        maxOutputTokens: 100,
        headers: { "x-team": "blue" },
        providerOptions: { google: { thinkingConfig: { thinkingLevel: "low" } } },
      });
      expect((await sent({ maxTokens: 512 })).generationConfig).toEqual({
        temperature: 0,
        maxOutputTokens: 100,
        thinkingConfig: { thinkingLevel: "low" },
      });
      expect(server.received[0].request.headers["x-team"]).toBe("blue");
    });

    test("asks the Responses API to store nothing, and for no strict tools", async () => {
      expect(await (await on("responses")).sent({ tools: [look], maxTokens: 3 })).toMatchObject({
        store: false,
        include: ["reasoning.encrypted_content"],
        tools: [{ name: "look", strict: false }],
        max_output_tokens: 16,
      });
      expect(await (await on("chat")).sent({})).not.toHaveProperty("store");
    });

    test.each([
      [512, { type: "disabled" }],
      [4000, { type: "enabled", budget_tokens: 2000 }],
      [30_000, { type: "enabled", budget_tokens: 10_000 }],
    ])("keeps Claude's thinking inside a bound of %i", async (maxTokens, expected) => {
      const body = await (await on("claude", undefined, thinking(10_000))).sent({ maxTokens });
      expect([body.max_tokens, body.thinking]).toEqual([maxTokens, expected]);
    });

    test("has Claude's thinking off until a turn that another model began has ended", async () => {
      const { sent } = await on("claude", undefined, thinking(2000));
      const begun = replayed({ text: "", calls: [{ name: "look", arguments: "{}" }] });
      const ended = [...begun, { role: "assistant", text: "Done.", calls: [] }, user("Next")];
      expect((await sent({ messages: begun })).thinking.type).toBe("disabled");
      expect((await sent({ messages: ended })).thinking.type).toBe("enabled");
    });

    test("marks the instructions and a turn's last message for Claude's cache", async () => {
      const marks = async (options, fields = {}) => {
        const { sent } = await on("claude", undefined, options);
        const { system, messages, cache_control } = await sent({ instructions: "Be brief.", ...fields });
        return [system[0].cache_control, messages[0].content[0].cache_control, cache_control];
      };
      const [mark, own, none] = [{ type: "ephemeral" }, { type: "ephemeral", ttl: "1h" }, undefined];
      expect(await marks({})).toEqual([mark, mark, none]);
      expect(await marks({}, { purpose: "router" })).toEqual([mark, none, none]);
      expect(await marks({ cache: false })).toEqual([none, none, none]);
      expect(await marks({ providerOptions: { anthropic: { cacheControl: own } } })).toEqual([
        none,
        none,
        own,
      ]);
    });

    test("has legal names and results, and says which result is an error", async () => {
      const calls = ["a", "b"].map((id) => ({ id, name: "no such.tool", arguments: "{}" }));
      const { messages } = await (await on("claude", undefined, { cache: false })).sent({
        messages: [
          user("\ud83d"),
          { role: "assistant", text: "\n", calls },
          { role: "tool", callId: "a", text: "" },
          { role: "tool", callId: "b", text: "It broke.", isError: true },
        ],
      });
      expect(messages.map(({ content }) => content)).toEqual([
        [{ type: "text", text: "\ufffd" }],
        calls.map(({ id }) => ({ type: "tool_use", id, name: "no_such_tool", input: {} })),
        [
          { type: "tool_result", tool_use_id: "a", content: "(no output)" },
          { type: "tool_result", tool_use_id: "b", content: "It broke.", is_error: true },
        ],
      ]);
    });

    test("has images as data or links, and as text a link that the provider does not fetch", async () => {
      const { sent, server } = await on("gemini");
      const local = `http://${server.host}/a.png`;
      const urls = [
        "data:image/png;base64,AAAA",
        "data:image/svg+xml,%3Csvg/%3E",
        "https://x.test/a.PNG",
        local,
      ];
      const { contents } = await sent({ messages: [{ ...user(""), images: urls.map((url) => ({ url })) }] });
      expect(contents[0].parts).toEqual([
        { inlineData: { mimeType: "image/png", data: "AAAA" } },
        { inlineData: { mimeType: "image/svg+xml", data: btoa("<svg/>") } },
        { fileData: { mimeType: "image/png", fileUri: "https://x.test/a.PNG" } },
        { text: expect.stringContaining(local) },
      ]);
      expect(server.received).toHaveLength(1);
    });
  });

  describe("a failure", () => {
    const gemini = (reason) => streams(candidate([{ text: "Half" }], reason));
    const googleError = (code, message, details?) => ({ error: { code, message, status: "SOME", details } });
    const claudeError = (type, message) => ({ type: "error", error: { type, message } });
    const failed = responseEnds("failed", {
      error: { code: "context_length_exceeded", message: "Too much." },
    });
    const odd = responseEnds("incomplete", { incomplete_details: { reason: "odd" } });

    test.each([
      ["gemini", "model_rejected", "content filter", gemini("SAFETY")],
      ["gemini", "model_rejected", "content filter", streams({ promptFeedback: { blockReason: "OTHER" } })],
      ["gemini", "model_failed", "could not read the model's tool call", gemini("MALFORMED_FUNCTION_CALL")],
      ["gemini", "model_failed", '"LANGUAGE"', gemini("LANGUAGE")],
      ["gemini", "model_auth", "not valid", fails(400, googleError(400, "API key not valid."))],
      ["gemini", "model_rate_limit", "Slow", streams(...HALF.gemini, googleError(429, "Slow down."))],
      ["gemini", "model_failed", "broke off", streams(...HALF.gemini, "data: {oops\n\n")],
      ["claude", "model_rejected", "content filter", claudeEnds("refusal", words(0, "Half"))],
      ["claude", "model_overflow", "too long", claudeEnds("model_context_window_exceeded", words(0, "Half"))],
      ["claude", "model_failed", '"pause_turn"', claudeEnds("pause_turn", words(0, "Half"))],
      [
        "claude",
        "model_overflow",
        "201 tokens",
        fails(400, claudeError("x", "prompt is too long: 201 tokens")),
      ],
      ["claude", "model_failed", "Overloaded)", streams(claudeError("overloaded_error", "Overloaded"))],
      [
        "claude",
        "model_rate_limit",
        "(Slow)",
        streams(...HALF.claude, claudeError("rate_limit_error", "Slow")),
      ],
      ["responses", "model_overflow", "Too much.)", streams(created, failed)],
      ["responses", "model_overflow", "(Too much.)", streams(...HALF.responses, failed)],
      ["responses", "model_failed", '"odd"', streams(...HALF.responses, odd)],
      ["chat", "model_rejected", "content filter", streams(text("Half"), finish("content_filter"))],
      [
        "chat",
        "model_rate_limit",
        "quota",
        fails(429, { error: { message: "No.", code: "insufficient_quota" } }),
      ],
      ["chat", "model_failed", "Bad gateway", fails(502, "<p>Bad gateway</p>")],
      [
        "chat",
        "model_failed",
        "(Broke.)",
        streams(delta({ content: "Half" }), { error: { message: "Broke." } }),
      ],
    ])("from %s is %s, and says %s", async (provider, code, words, answer) => {
      const { call, server } = await on(provider, [answer]);
      const error = await call().error;
      expect(error).toMatchObject({ code, message: expect.stringContaining(words) });
      expect(error.message).toContain(server.host);
    });

    test.each(PROVIDERS)(
      "is a stream from %s that ends early or is cut, and is retried",
      async (provider) => {
        const answers = [streams(...HALF[provider]), begins(...HALF[provider]), FINE[provider]];
        const { call, server } = await on(provider, answers, { retries: 2 });
        const { reply, clock } = call();
        await until(() => clock.pending()[0] <= 1000);
        await clock.advance(1000);
        await server.hasReceived(2);
        server.received[1].response.socket.end();
        await until(() => clock.pending()[0] <= 2000);
        await clock.advance(2000);
        expect([(await reply).text.includes("Half"), server.received.length]).toEqual([false, 3]);
      },
    );

    test("to connect gives its cause", async () => {
      const { call } = await on("gemini", [(response) => response.destroy()]);
      expect(await call().error).toMatchObject({
        code: "model_unreachable",
        message: expect.stringContaining("other side closed"),
      });
    });

    const retryInfo = [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "17s" }];
    test.each([
      ["claude", fails(429, claudeError("rate_limit_error", "Slow"), { "retry-after": "17" })],
      ["gemini", fails(429, googleError(429, "You exceeded your current quota.", retryInfo))],
      ["gemini", streams(googleError(429, "You exceeded your current quota.", retryInfo))],
    ])("from %s is retried after the wait that it asks for", async (provider, answer) => {
      const { reply, clock, streamed } = (
        await on(provider, [answer, FINE[provider]], { retries: 1 })
      ).call();
      await until(() => streamed.includes("<retry>"));
      expect(clock.pending()).toEqual([17_000]);
      await clock.advance(17_000);
      expect((await reply).text).toBe("Fine.");
    });

    test("from the AI Gateway is retried after its Retry-After", async () => {
      const limited = { error: { message: "Slow", type: "rate_limit_exceeded" } };
      const { baseURL, apiKey } = await fakeServer(fails(429, limited, { "retry-after": "17" }));
      const model = sdk.ai.createGateway({ baseURL, apiKey })("openai/gpt-5");
      const { clock, streamed } = begin(aiSdkModel({ model }));
      await until(() => streamed.includes("<retry>"));
      expect(clock.pending()).toEqual([17_000]);
    });

    const echo = (response, { request }) => {
      const values = Object.values(request.headers).join(" ");
      fails(400, { error: { code: 400, status: "BAD", type: "bad", message: `Saw ${values}` } })(response);
    };
    const logged = (error) => inspect(error, { depth: 20, maxStringLength: null });

    test.each(PROVIDERS)(
      "from %s shows no header's value, though the server echoes them",
      async (provider) => {
        const { call } = await on(provider, [echo], {
          settings: { headers: { "x-gate": "hush-provider" } },
          headers: { "x-call": "hush-call" },
        });
        const error = await call().error;
        expect(error.message).toContain("[redacted]");
        expect(logged(error)).not.toMatch(new RegExp(`hush|${API_KEY}`));
      },
    );

    test("behind middleware shows no key from the environment or from `secrets`", async () => {
      vi.stubEnv("GOOGLE_GENERATIVE_AI_API_KEY", "hush-environment");
      onTestFinished(() => void vi.unstubAllEnvs());
      const inner = sdk.gemini(await fakeServer(echo), {
        apiKey: undefined,
        headers: { "x-gate": "hush-own" },
      });
      const model = sdk.ai.wrapLanguageModel({ model: inner, middleware: {} });
      const error = await begin(aiSdkModel({ model, secrets: ["hush-own"] })).error;
      expect(error.message).toContain("[redacted]");
      expect(logged(error)).not.toContain("hush");
    });

    test("from a provider that is set up as Bedrock's names its host, and shows no bearer token", async () => {
      vi.stubEnv("AWS_BEARER_TOKEN_BEDROCK", "hush-bedrock");
      onTestFinished(() => void vi.unstubAllEnvs());
      const server = await fakeServer(echo);
      const inner = sdk.gemini(server, { apiKey: "hush-bedrock" });
      const model = sdk.ai.wrapLanguageModel({ model: inner, middleware: {} });
      const config = { baseUrl: () => server.baseURL };
      const error = await begin(aiSdkModel({ model: { ...model, config } })).error;
      expect(error.message).toContain(server.host);
      expect(logged(error)).not.toContain("hush");
    });

    test("keeps its cause, without the conversation", async () => {
      const error = await (await on("claude", [fails(400)])).call({ messages: [user("My diagnosis")] }).error;
      expect(error.cause.statusCode).toBe(400);
      expect(logged(error)).not.toContain("diagnosis");
    });
  });

  test.each(PROVIDERS)("an abort closes the connection to %s", async (provider) => {
    const { call, server } = await on(provider, [begins(...HALF[provider])]);
    const { abort, error } = call();
    await server.hasReceived(1);
    const reason = new Error("Stop.");
    abort(reason);
    expect(await error).toBe(reason);
    await until(() => server.received[0].closed);
  });

  test("a model is named for telemetry", async () => {
    const { model, server } = await on("gemini");
    const [address, port] = server.host.split(":");
    expect(model.about).toEqual({
      provider: "gcp.gemini",
      name: "gemini-3-pro",
      server: { address, port: Number(port) },
    });
  });
});

test("Claude's thinking goes off after a refusal, if the `reasoning` setting turned it on", async () => {
  const message =
    "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.";
  const server = await fakeServer(fails(400, { type: "error", error: { type: "x", message } }), FINE.claude);
  const messages = replayed({ text: "", calls: [{ name: "look", arguments: "{}" }] });
  await begin(aiSdkModel({ model: SDKS[1].claude(server), reasoning: "high" }), { messages }).reply;
  expect(server.received.map(({ body }) => body.thinking.type)).toEqual(["enabled", "disabled"]);
});

test.each([
  [{ model: "openai/gpt-5" }, 'gateway("openai/gpt-5")'],
  [{ model: { specificationVersion: "v2", doStream() {} } }, "has the interface v2"],
  [{ model: () => {} }, "must be a language model"],
  [{}, "must be a language model"],
  [{ model: { specificationVersion: "v3", doStream() {} }, reasoning: "low" }, "AI SDK 7"],
  [{ model: { specificationVersion: "v4", doStream() {} }, maxTokens: 5 }, "maxTokens"],
])("the options %j are refused", (options, words) => {
  expect(() => aiSdkModel(options)).toThrow(
    expect.objectContaining({ code: "invalid_config", message: expect.stringContaining(words) }),
  );
});
