import { inspect } from "node:util";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { SafepointError } from "../../base/error.ts";
import { API_KEY, connect, fails, fakeServer, hangs, streams } from "./fake-server.ts";

const said = (message, fields) => ({ error: { message, ...fields } });

/** The error for an answer that is not worth a retry. The clock stands still, so a retry would fail the test. */
async function finalError(answer) {
  const server = await fakeServer(answer);
  const { failure } = connect(server);
  const error = await failure({ onRetry: () => expect.unreachable("It was retried.") });
  expect(error).toBeInstanceOf(SafepointError);
  expect(error.message).toContain(server.host);
  expect(server.received).toHaveLength(1);
  return error;
}

describe("a call fails at once, with the cause and the remedy, on", () => {
  const html = { "content-type": "text/html" };
  test.each([
    ["a wrong key", fails(401, said("Bad key")), "model_auth", /401 Bad key.*Check the key/],
    ["a key without access", fails(403), "model_auth", /may use this model/],
    ["Gemini's wrong key", fails(400, [said("API key not valid.")]), "model_auth", /not valid/],
    ["xAI's wrong key", fails(400, { error: "Incorrect API key provided" }), "model_auth", /Incorrect/],
    ["an unknown model", fails(404), "model_rejected", /"test" has no such model.*Check the model's name/],
    ["a bad parameter", fails(400, said("No top_k")), "model_rejected", /400 No top_k.*params/],
    ["a bare error body", fails(422, { detail: "No top_k" }), "model_rejected", /No top_k/],
    ["an empty 400", fails(400, ""), "model_rejected", /400/],
    ["a spent quota", fails(429, said("No", { code: "insufficient_quota" })), "model_rate_limit", /billing/],
    ["an empty balance", fails(402), "model_rate_limit", /billing/],
    [
      "a gateway's real cause",
      fails(
        400,
        said("Provider returned error", { metadata: { raw: '{"error":{"message":"No signature"}}' } }),
      ),
      "model_rejected",
      /Provider returned error: No signature/,
    ],
    [
      "a moderated input",
      fails(403, said("This model requires moderation")),
      "model_rejected",
      /content filter/,
    ],
    [
      "a model that needs the other API",
      fails(400, said("To use function tools, use /v1/responses.")),
      "model_rejected",
      /Use responsesModel/,
    ],
    ["a web page", fails(200, "<html>\nerror: none\n</html>", html), "model_failed", /text\/html.*baseURL/],
    ["a reply that is not streamed", fails(200, { choices: [] }), "model_failed", /no event stream/],
    ["no body", fails(204, ""), "model_failed", /no event stream/],
    ["an error as the body of a 200", fails(200, said("Nope", { code: 400 })), "model_rejected", /Nope/],
  ])("%s", async (_, answer, code, message) => {
    expect(await finalError(answer)).toMatchObject({ code, message: expect.stringMatching(message) });
  });
});

describe("context overflow", () => {
  const bare = (message) => ({ object: "error", message });
  test.each([
    ["OpenAI", 400, said("Too much.", { code: "context_length_exceeded" })],
    ["llama.cpp", 400, said("Too much.", { type: "exceed_context_size_error" })],
    ["llama.cpp", 500, said("Too much.", { type: "exceed_context_size_error" })],
    ["vLLM", 400, bare("This model's maximum context length is 4096 tokens. However, you requested 5000.")],
    ["Mistral", 400, bare("Prompt contains 9 tokens, too large for model with 8 maximum context length")],
    ["Gemini", 400, [said("The input token count (9) exceeds the maximum number of tokens allowed (8).")]],
    ["xAI", 400, { error: "This model's maximum prompt length is 8 but the request contains 9 tokens." }],
    ["Groq", 400, said("Please reduce the length of the messages or completion.")],
    ["Anthropic", 400, said("input length and max_tokens exceed context limit: 9 + 1 > 8")],
    ["Bedrock", 400, bare("Input is too long for requested model.")],
    ["LM Studio", 400, { error: "The number of tokens to keep is greater than the context length" }],
    [
      "OpenAI's limit per minute",
      429,
      said("Request too large for gpt on tokens per min (TPM): Limit 8, Requested 9."),
    ],
    ["a gateway", 413, "<html>Request Entity Too Large</html>"],
    ["a proxy, in plain text,", 400, "prompt is too long: 9 tokens > 8 maximum"],
  ])("is recognised from %s with status %i", async (_, status, body) => {
    expect(await finalError(fails(status, body))).toMatchObject({ code: "model_overflow" });
  });

  test("is not a 429 that mentions tokens", async () => {
    const server = await fakeServer(fails(429, said("Too many tokens: reduce the length of the messages.")));
    expect(await connect(server, { retries: 0 }).failure()).toMatchObject({ code: "model_rate_limit" });
  });

  test("is read without changing the client", async () => {
    const { baseURL, apiKey } = await fakeServer(fails(400, bare("Too much.")));
    const [shared, untouched] = [1, 2].map(() => new OpenAI({ baseURL, apiKey }));
    const before = { ...shared };
    await connect({ baseURL, apiKey }, { client: shared }).failure();
    expect(Object.keys(shared).filter((key) => shared[key] !== before[key])).toEqual([]);
    const errorOf = (client) => client.chat.completions.create({}).catch((error) => error);
    expect(await errorOf(shared)).toBeInstanceOf(OpenAI.BadRequestError);
    expect((await errorOf(shared)).message).toBe((await errorOf(untouched)).message);
  });
});

describe("an error", () => {
  test("names a server that cannot be reached", async () => {
    const server = await fakeServer(hangs);
    await server.close();
    const error = await connect(server, { retries: 0 }).failure();
    expect(error).toMatchObject({ code: "model_unreachable", cause: expect.any(OpenAI.APIConnectionError) });
    expect(error.message).toMatch(new RegExp(`at ${server.host} .*ECONNREFUSED.*baseURL`));
  });

  test("is a timeout when the client's own runs out", async () => {
    const server = await fakeServer(hangs);
    const client = new OpenAI({ baseURL: server.baseURL, apiKey: API_KEY, timeout: 1 });
    expect(await connect(server, { client, retries: 0 }).failure()).toMatchObject({ code: "model_timeout" });
  });

  test("says so when the client could not make the request", async () => {
    const server = await fakeServer(hangs);
    const error = await connect({
      ...server,
      apiKey: () => Promise.reject(new Error("Vault is shut")),
    }).failure();
    expect(error.message).toMatch(/client failed \(Vault is shut\)/);
  });

  test("quotes only the start of a long body, on one line", async () => {
    const { message } = await finalError(fails(400, "line\n".repeat(10_000)));
    expect(message).toMatch(/^[^\n]{500,700}$/);
  });
});

describe("no error, nor its cause, holds", () => {
  const printed = (error) => inspect(error, { depth: null });

  test.each([
    ["in an error", fails(401, said(`Bad key ${API_KEY}!`))],
    ["in a bare body", fails(400, { detail: { key: API_KEY } })],
    ["in a header", fails(401, said("Bad key"), { "x-echo": API_KEY })],
    ["in the stream", streams(said(`Bad key ${API_KEY}!`, { code: 401 }))],
    ["just where the quote is clipped", fails(400, `${"x".repeat(485)}${API_KEY}`)],
  ])("a key that the server echoes %s", async (_, answer) => {
    expect(printed(await finalError(answer))).not.toContain(API_KEY.slice(0, 8));
  });

  const echo = (response, { request }) => fails(401, said(request.headers.authorization.slice(7)))(response);

  test("a key that came from a function", async () => {
    const error = await connect({ ...(await fakeServer(echo)), apiKey: async () => "fresh.token" }).failure();
    expect(error.message).toContain("(401 [redacted])");
    expect(printed(error)).not.toContain("fresh.token");
  });

  test("a token from the client's default headers", async () => {
    const authorization = "Bearer gateway-token-123";
    const server = await fakeServer(fails(401, said(`Got ${authorization}`)));
    const client = new OpenAI({
      baseURL: server.baseURL,
      apiKey: API_KEY,
      defaultHeaders: { authorization },
    });
    expect(printed(await connect(server, { client }).failure())).not.toContain("gateway-token");
  });

  test.each([
    ["x-api-key", "made-up-0123456789"],
    ["x-tenant", "made-up"],
    ["cookie", "a=1; session=made-up-0123456789"],
    ["x-broken", "made-up\r\nx"],
  ])("the value of the header %s", async (name, value) => {
    const server = await fakeServer((response, { request }) =>
      fails(403, `Blocked: ${request.headers[name].split("=").at(-1)}`)(response),
    );
    const client = new OpenAI({
      baseURL: server.baseURL,
      apiKey: API_KEY,
      defaultHeaders: { [name]: value },
    });
    const error = await connect(server, { client }).failure();
    expect([error.message.includes("[redacted]"), printed(error).includes("made-up")]).toEqual([true, false]);
  });

  test.each([
    ["escaped", (value) => value.replace("+", "&#43;")],
    ["shortened", (value) => `${value.slice(0, 20)}…`],
  ])("a header's value that is echoed %s", async (_, change) => {
    const value = "madeUp01234+madeUp56789abcdef";
    const server = await fakeServer(fails(403, `Blocked: ${change(value)}`));
    const client = new OpenAI({
      baseURL: server.baseURL,
      apiKey: API_KEY,
      defaultHeaders: { "x-auth": value },
    });
    expect(printed(await connect(server, { client }).failure())).not.toContain("madeUp");
  });

  test("a key that is no legal header", async () => {
    const server = await fakeServer(hangs);
    const error = await connect({ ...server, apiKey: "first-half\nsecond-half" }).failure();
    expect(error).toBeInstanceOf(SafepointError);
    expect(printed(error)).not.toMatch(/first-half|second-half/);
  });

  test("the credentials in a base URL", async () => {
    const server = await fakeServer(hangs);
    const baseURL = `http://alice:p%40ssword@${server.host}/v1?token=query-secret`;
    const error = await connect({ ...server, baseURL }, { retries: 0 }).failure();
    expect(error.message).toContain(server.host);
    expect(printed(error)).not.toMatch(/alice|ssword|query-secret/);
  });

  test("a short key, which is hidden without spoiling other words", async () => {
    const server = await fakeServer(fails(401, said("The key e is expired")));
    const { message } = await connect({ ...server, apiKey: "e" }).failure();
    expect(message).toContain("The key [redacted] is expired");
  });
});
