import { inspect } from "node:util";
import { describe, expect, it } from "vitest";
import { ntfyTransport } from "../../../integrations/transports/ntfy.ts";
import { slackTransport } from "../../../integrations/transports/slack.ts";
import { telegramTransport } from "../../../integrations/transports/telegram.ts";
import { smsTransport, voiceTransport } from "../../../integrations/transports/twilio.ts";
import { failureOf, type Handler, sender, standIn } from "./stand-in.ts";

const KEY = "hunter2hunter2";
const twilio = { accountSid: `AC${"0".repeat(32)}`, authToken: KEY, from: "+14155550100" };
type Common = { baseUrl: string; name?: string };

describe.each([
  ["ntfy", (common: Common) => ntfyTransport({ token: KEY, ...common }), "alerts"],
  ["slack", (common: Common) => slackTransport({ token: KEY, ...common }), "C1"],
  ["telegram", (common: Common) => telegramTransport({ token: `1:${KEY}`, ...common }), "7"],
  ["sms", (common: Common) => smsTransport({ ...twilio, ...common }), "+14155550101"],
  ["voice", (common: Common) => voiceTransport({ ...twilio, ...common }), "+14155550101"],
])("the %s transport", (name, create, address) => {
  async function against(handler: Handler) {
    const server = await standIn(handler);
    return { ...server, send: sender(create({ baseUrl: `${server.url}/` }), address) };
  }

  it("has a name that can be changed", () => {
    const baseUrl = "http://127.0.0.1";
    expect([create({ baseUrl }).name, create({ baseUrl, name: "work" }).name]).toEqual([name, "work"]);
  });

  it("rejects a bad baseUrl without quoting it", () => {
    for (const baseUrl of [
      "127.0.0.1",
      "ftp://127.0.0.1",
      `http://me:${KEY}@127.0.0.1`,
      "http://127.0.0.1?a",
    ]) {
      const message = expect.not.stringContaining(KEY);
      expect(() => create({ baseUrl })).toThrow(expect.objectContaining({ code: "invalid_config", message }));
    }
  });

  it("classes an answer by its status", async () => {
    const { send, script } = await against(() => "drop");
    const outcomes = {
      200: "unknown",
      401: "refused",
      408: "retry",
      429: "retry",
      500: "unknown",
      503: "unknown",
    };
    for (const [status, outcome] of Object.entries(outcomes)) {
      script.push(() => new Response("<html>", { status: Number(status), headers: { "retry-after": "7" } }));
      const retryAfterMs = outcome === "retry" ? 7000 : undefined;
      expect(await failureOf(send()), status).toMatchObject({ outcome, retryAfterMs });
    }
  });

  it("may be retried if no connection was made", async () => {
    const { send, close } = await against(() => "drop");
    await close();
    const error = await failureOf(send());
    expect(error).toMatchObject({ outcome: "retry", message: expect.stringContaining("ECONNREFUSED") });
    expect(inspect(error, { depth: null })).not.toContain(KEY);
  });

  it("may be retried if the TLS handshake failed", async () => {
    const { url } = await against(() => "drop");
    const send = sender(create({ baseUrl: url.replace("http", "https") }), address);
    expect((await failureOf(send())).outcome).toBe("retry");
  });

  it("does not know the outcome if the connection drops after the request", async () => {
    const { send } = await against(() => "drop");
    expect((await failureOf(send())).outcome).toBe("unknown");
  });

  it("tells an abort after the request from one before it", async () => {
    const attempt = new AbortController();
    const { send, paths } = await against(() => new Promise(() => attempt.abort()));
    expect((await failureOf(send({}, { signal: attempt.signal }))).outcome).toBe("unknown");
    expect((await failureOf(send({}, { signal: attempt.signal }))).outcome).toBe("retry");
    expect(paths).toHaveLength(1);
  });

  it("does not follow a redirect", async () => {
    const { send, paths } = await against(({ url }) => Response.redirect(new URL("/moved", url).href, 307));
    expect(await failureOf(send())).toMatchObject({
      outcome: "refused",
      message: expect.stringContaining("redirect"),
    });
    expect(paths).toHaveLength(1);
  });

  it("strikes its token from an answer that quotes the request", async () => {
    const { send } = await against(({ url, headers }) => {
      const quote = `${encodeURIComponent(url)} ${headers.get("authorization")}`;
      return Response.json(
        { ok: false, code: 1, error: quote, description: quote, message: quote },
        { status: 400 },
      );
    });
    const printed = inspect(await failureOf(send()), { depth: null });
    expect(printed).toContain("***");
    expect(printed).not.toMatch(/hunter2|Basic \w/);
  });

  it("refuses an empty message without a request", async () => {
    const { send, paths } = await against(() => "drop");
    expect((await failureOf(send({ text: " \n" }))).outcome).toBe("refused");
    expect(paths).toEqual([]);
  });
});

it("reads a Retry-After that is a date", async () => {
  const headers = { "retry-after": new Date(0).toUTCString() };
  const { url } = await standIn(() => new Response("", { status: 429, headers }));
  expect((await failureOf(sender(ntfyTransport({ baseUrl: url }), "a")())).retryAfterMs).toBe(0);
});

it.each([
  ["baseUrl", () => ntfyTransport({} as never)],
  ["token", () => slackTransport({ token: "two\nlines" })],
  ["token", () => telegramTransport({ token: "1:a/../b" })],
  ["tokn", () => slackTransport({ token: KEY, tokn: "" } as never)],
  ["accountSid", () => smsTransport({ ...twilio, accountSid: "SK1" })],
  ["country code", () => smsTransport({ ...twilio, from: "(415) 555-0100" })],
  ["country code", () => voiceTransport({ ...twilio, from: "4155550100" })],
  ["voice", () => voiceTransport({ ...twilio, voice: 'a" loop="0' })],
])("a bad option gives invalid_config, and the message mentions %s", (word, create) => {
  expect(create).toThrow(
    expect.objectContaining({ code: "invalid_config", message: expect.stringContaining(word) }),
  );
});
