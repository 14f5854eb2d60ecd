import { getEventListeners } from "node:events";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import {
  begins,
  connect,
  fails,
  fakeServer,
  finish,
  hangs,
  says,
  sse,
  streams,
  text,
} from "./fake-server.ts";

describe("a second attempt follows", () => {
  const dropped =
    (...chunks) =>
    (response) =>
      response.writeHead(200).write(sse(...chunks), () => response.destroy());

  test.each([
    ...[408, 409, 429, 500, 503].map((status) => [`status ${status}`, fails(status)]),
    ["a 429 that speaks of quota, as Gemini's do", fails(429, [{ error: { message: "Check your quota." } }])],
    ["a connection that is reset", (response) => response.destroy()],
    ["a connection that drops mid-stream", dropped(text("Void"))],
    ["a connection that drops after the finish", dropped(text("Void"), finish())],
    ["a stream that ends early", streams(text("Void"))],
    ["a server error in the stream", streams(text("Void"), { error: { message: "Overloaded" } })],
  ])("%s", async (_, answer) => {
    const server = await fakeServer(answer, says("Whole."));
    const { generate, clock, pause, streamed } = connect(server);
    const reply = generate();
    await clock.advance(await pause());
    expect(await reply).toEqual({ text: "Whole.", calls: [] });
    expect(streamed.slice(-2)).toEqual(["<retry>", "Whole."]);
    expect(server.received.map(({ body }) => body)).toEqual([
      server.received[0].body,
      server.received[0].body,
    ]);
  });
});

describe("the pause before a retry", () => {
  const pauseFor = async (headers) => {
    const { generate, pause } = connect(await fakeServer(fails(429, undefined, headers)));
    generate();
    return pause();
  };

  test("doubles up to half a minute, until the retries run out", async () => {
    const server = await fakeServer(fails(503));
    const { failure, clock, pause } = connect(server, { retries: 7 });
    const error = failure();
    for (const [index, most] of [1000, 2000, 4000, 8000, 16_000, 30_000, 30_000].entries()) {
      const ms = await pause(index + 1);
      expect(ms).toBeGreaterThanOrEqual(most / 2);
      expect(ms).toBeLessThanOrEqual(most);
      await clock.advance(most);
    }
    expect(await error).toMatchObject({
      code: "model_failed",
      message: expect.stringContaining("8 attempts"),
    });
    expect(server.received).toHaveLength(8);
  });

  test("differs from call to call", async () => {
    expect(new Set([await pauseFor(), await pauseFor(), await pauseFor()]).size).toBeGreaterThan(1);
  });

  test.each([
    [{ "retry-after": "7" }, 7000],
    [{ "retry-after": "0" }, 0],
    [{ "retry-after": "Tue, 01 Jan 2030 00:01:00 GMT" }, 60_000],
    [{ "retry-after": "7", "retry-after-ms": "6500" }, 6500],
  ])("follows %j", async (headers, ms) => {
    expect(await pauseFor(headers)).toBe(ms);
  });

  test.each([
    [{ error: { message: "Rate limit reached. Please try again in 1m2.5s. Visit us." } }, 62_500],
    [{ error: { message: "Please try again in 250ms." } }, 250],
    [{ error: { message: "Please retry after 12 seconds." } }, 12_000],
    [
      [{ error: { message: "Quota.", details: [{ "@type": "google.rpc.RetryInfo", retryDelay: "37s" }] } }],
      37_000,
    ],
  ])("follows the body %j", async (body, ms) => {
    const { generate, pause } = connect(await fakeServer(fails(429, body)));
    generate();
    expect(await pause()).toBe(ms);
  });

  test.each(["soon", "-5", "Tue, 01 Jan 2019 00:00:00 GMT"])("ignores a Retry-After of %j", async (after) => {
    expect(await pauseFor({ "retry-after": after })).toSatisfy((ms) => ms >= 500 && ms <= 1000);
  });

  test("is not sat out when the server asks for an hour", async () => {
    const { failure, streamed } = connect(await fakeServer(fails(429, undefined, { "retry-after": "3600" })));
    expect(await failure()).toMatchObject({
      code: "model_rate_limit",
      message: expect.stringContaining("3600 s"),
    });
    expect(streamed).toEqual([]);
  });
});

describe("the idle timeout", () => {
  test("retries a model that goes silent mid-stream a few times, and then gives up", async () => {
    const server = await fakeServer(begins(text("Well")));
    const { failure, clock, pause, streamed } = connect(server);
    const error = failure();
    for (const attempt of [1, 2, 3, 4]) {
      await expect.poll(() => streamed.at(-1)).toBe("Well");
      await clock.advance(300_000);
      if (attempt < 4) await clock.advance(await pause(attempt));
    }
    expect(await error).toMatchObject({
      code: "model_timeout",
      message: expect.stringContaining("idleTimeoutMs"),
    });
    await expect.poll(() => server.received.map(({ closed }) => closed)).toEqual([true, true, true, true]);
  });

  test("lets a model that sends a chunk every half second finish", async () => {
    const server = await fakeServer(begins(text(".")));
    const { generate, clock, streamed } = connect(server, { idleTimeoutMs: 600, retries: 0 });
    const reply = generate();
    for (let count = 1; count < 20; count++) {
      await expect.poll(() => streamed.length).toBe(count);
      await clock.advance(500);
      server.received[0].response.write(sse(text(".")));
    }
    server.received[0].response.end(sse(finish()));
    expect((await reply).text).toBe(".".repeat(20));
  });

  test("covers the wait for headers", async () => {
    const server = await fakeServer(hangs);
    const { failure, clock } = connect(server, { idleTimeoutMs: 1000, retries: 0 });
    const error = failure();
    await server.hasReceived(1);
    await clock.advance(1000);
    expect(await error).toMatchObject({ code: "model_timeout" });
  });

  test("is not put off by keep-alive comments", async () => {
    const server = await fakeServer(begins(text("Well")));
    const { failure, clock, streamed } = connect(server, { idleTimeoutMs: 1000, retries: 0 });
    const error = failure();
    await expect.poll(() => streamed).toEqual(["Well"]);
    await clock.advance(999);
    // More than the sockets can buffer, so the write ends only after the client has read some.
    const comments = `: ${"wait".repeat(1000)}\n\n`.repeat(8000);
    await new Promise((resolve) => server.received[0].response.write(comments, resolve));
    await clock.advance(1);
    expect(clock.pending()).toEqual([]);
    expect(await error).toMatchObject({ code: "model_timeout" });
  });
});

describe("an abort", () => {
  const reason = new Error("Interrupted.");

  test("before the call sends nothing", async () => {
    const server = await fakeServer(says("Hi"));
    const { failure, generate } = connect(server);
    expect(await failure({ signal: AbortSignal.abort(reason) })).toBe(reason);
    await generate();
    expect(server.received).toHaveLength(1);
  });

  test.each([
    ["the wait for headers", hangs, []],
    ["the stream", begins(text("Well")), ["Well"]],
    ["the pause before a retry", fails(500), ["<retry>"]],
  ])("during %s rejects, and leaves no connection or timer", async (_, answer, sofar) => {
    const server = await fakeServer(answer);
    const { failure, clock, streamed } = connect(server);
    const controller = new AbortController();
    const error = failure({ signal: controller.signal });
    await server.hasReceived(1);
    await expect.poll(() => streamed).toEqual(sofar);
    controller.abort(reason);
    expect(await error).toBe(reason);
    await expect.poll(() => server.received[0].closed && clock.pending()).toEqual([]);
    expect(streamed).toEqual(sofar);
  });

  test("stops the chunks that have already arrived", async () => {
    const { failure } = connect(await fakeServer(streams(text("a"), text("b"), finish())));
    const controller = new AbortController();
    const seen = [];
    const onText = (text) => seen.push(text) && controller.abort(reason);
    expect(await failure({ signal: controller.signal, onText })).toBe(reason);
    expect(seen).toEqual(["a"]);
  });
});

test("a reply that is compressed, or lies behind a redirect, is asked for once", async () => {
  const stream = gzipSync(sse(text("Hi"), finish()));
  const server = await fakeServer(
    (response) => response.writeHead(307, { location: "/moved" }).end(),
    (response) => response.writeHead(200, { "content-encoding": "gzip" }).end(stream),
  );
  expect((await connect(server).generate()).text).toBe("Hi");
  expect(server.received.map(({ request }) => request.url)).toEqual(["/v1/chat/completions", "/moved"]);
});

test("a listener that throws fails the call without a retry, and closes the connection", async () => {
  const server = await fakeServer(begins(text("Well")));
  const error = await connect(server).failure({ onText: () => JSON.parse("{") });
  expect([error.cause, server.received.length]).toEqual([expect.any(SyntaxError), 1]);
  await expect.poll(() => server.received[0].closed).toBe(true);
});

test("1,000 calls on one signal leave no listener or timer, and reuse their connections", {
  tags: "integration",
}, async () => {
  const server = await fakeServer((response) =>
    (server.received.length % 10 ? says("Hi") : fails(400))(response),
  );
  const { generate, clock } = connect(server);
  const { signal } = new AbortController();
  let failures = 0;
  for (let count = 0; count < 1000; count++) await generate({ signal }).catch(() => failures++);
  expect(failures).toBe(100);
  expect(getEventListeners(signal, "abort")).toEqual([]);
  expect(clock.pending()).toEqual([]);
  expect(new Set(server.received.map(({ request }) => request.socket)).size).toBeLessThan(10);
});
