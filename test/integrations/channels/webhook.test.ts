import { createHmac } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { Webhook } from "standardwebhooks";
import { describe, expect, test } from "vitest";
import { SafepointError } from "../../../base/error.ts";
import { webhookChannel } from "../../../integrations/channels/webhook/webhook-channel.ts";
import { manualClock } from "../../../simulator/manual-clock.ts";
import { deferred } from "../../support/harness.ts";
import { freePort } from "../../support/nats-server.ts";
import { failing, runChannel } from "./stand-in-link.ts";

const secret = `whsec_${Buffer.from("a key that is only for tests").toString("base64")}`;
const authorized = { authorization: `Bearer ${secret}` };
const json = { "content-type": "application/json" };

async function listen(options, link) {
  const channel = webhookChannel({ port: 0, scheme: "bearer", secret, ...options });
  const run = await runChannel(channel, link);
  const { url } = channel;
  const post = (body, headers = authorized) => fetch(url, { method: "POST", body, headers });
  return { ...run, url, post, status: async (...args) => (await post(...args)).status };
}

describe("GitHub", () => {
  const signed = (body, headers, key = secret) => ({
    "x-github-event": "issues",
    "x-hub-signature-256": `sha256=${createHmac("sha256", key).update(body).digest("hex")}`,
    ...headers,
  });
  const payload = {
    action: "opened",
    issue: {
      title: "It breaks",
      html_url: "https://github.com/o/r/issues/1",
      events_url: "https://api.github.com/repos/o/r/issues/1/events",
      node_id: "abc",
      closed_at: null,
      labels: [{ name: "bug" }],
    },
    repository: { full_name: "o/r", default_branch: "main", forks: 3 },
    sender: { login: "pat", id: 7 },
  };
  const body = JSON.stringify(payload);

  test("a delivery becomes a summary and a trimmed payload, as JSON or as a form", async () => {
    const hook = await listen({ scheme: "github" });
    const form = new URLSearchParams({ payload: body }).toString();
    expect([await hook.status(body, signed(body)), await hook.status(form, signed(form))]).toEqual([
      202, 202,
    ]);
    const url = payload.issue.html_url;
    const content = {
      ...{ event: "issues", action: "opened", repository: "o/r", sender: "pat", title: "It breaks", url },
      payload: {
        action: "opened",
        issue: { title: "It breaks", html_url: url, labels: [{ name: "bug" }] },
        repository: { full_name: "o/r", default_branch: "main" },
        sender: { login: "pat" },
      },
    };
    const event = { id: expect.any(String), source: { type: "github", sender: "pat" }, content };
    expect(hook.events).toEqual([event, event]);
  });

  test("trim: false keeps the whole payload", async () => {
    const hook = await listen({ scheme: "github", trim: false });
    await hook.post(body, signed(body));
    expect(hook.events[0].content.payload).toEqual(payload);
  });

  test("a missing signature, another key and a changed body each get 401", async () => {
    const hook = await listen({ scheme: "github" });
    for (const headers of [{}, signed(body, {}, "other"), signed(`${body} `)])
      expect(await hook.status(body, headers)).toBe(401);
    expect(hook.events).toEqual([]);
  });

  test("a body replayed under a new delivery id has the same id on another worker", async () => {
    const [one, two] = [await listen({ scheme: "github" }), await listen({ scheme: "github" })];
    await one.post(body, signed(body, { "x-github-delivery": "1" }));
    await two.post(body, signed(body, { "x-github-delivery": "2", "x-github-event": "push" }));
    await two.post("{}", signed("{}", { "x-github-delivery": "1" }));
    expect(two.events.map(({ id }) => id === one.events[0].id)).toEqual([true, false]);
  });

  test("a ping and a signed body that is no payload wake nobody", async () => {
    const hook = await listen({ scheme: "github" });
    expect(await hook.status("{}", signed("{}", { "x-github-event": "ping" }))).toBe(200);
    expect(await hook.status("[1]", signed("[1]"))).toBe(400);
    expect(hook.events).toEqual([]);
  });
});

test("a Standard Webhook needs one good signature, of any secret, and a recent timestamp", async () => {
  const clock = manualClock();
  const hook = await listen({ scheme: "standard", secret: ["whsec_b2xkIGtleQ==", secret] }, { clock });
  const body = '{"type":"invoice.paid"}';
  const send = (id, ageMs, signedId = id) => {
    const at = new Date(clock.now() - ageMs);
    return hook.status(body, {
      ...json,
      "webhook-id": id,
      "webhook-timestamp": String(at.getTime() / 1000),
      "webhook-signature": `v1,AAAA v1a,BBBB ${new Webhook(secret).sign(signedId, at, body)}`,
    });
  };
  const statuses = [send("a", 299_000), send("b", 301_000), send("c", -301_000), send("d", 0, "a")];
  expect(await Promise.all(statuses)).toEqual([202, 401, 401, 401]);
  expect(hook.events).toEqual([{ id: "a", source: { type: "webhook" }, content: { type: "invoice.paid" } }]);
});

test("a bearer's repeats are known by their Idempotency-Key alone", async () => {
  const hook = await listen();
  const keyed = { ...authorized, "idempotency-key": "k" };
  for (const headers of [keyed, keyed, authorized, authorized]) await hook.post("Hi", headers);
  expect(await hook.status("Hi", { authorization: "Bearer wrong" })).toBe(401);
  expect([hook.events.length, new Set(hook.events.map(({ id }) => id)).size]).toEqual([3, 3]);
  expect(hook.events[0]).toEqual({ id: "k", source: { type: "webhook" }, content: "Hi" });
});

test("a wrong path, method or body is refused, and an empty body is not", async () => {
  const hook = await listen({ path: "/in" });
  expect(hook.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/in$/);
  expect((await fetch(`${hook.url}/other`, { method: "POST" })).status).toBe(404);
  const get = await fetch(hook.url);
  expect([get.status, get.headers.get("allow")]).toEqual([405, "POST"]);
  expect(await hook.status("{", { ...authorized, ...json })).toBe(400);
  expect(await hook.status(Uint8Array.of(0xff))).toBe(415);
  expect(await hook.status("", { ...authorized, ...json })).toBe(202);
  expect(hook.events.map(({ content }) => content)).toEqual([{}]);
});

test.each([
  ["declared", { "content-length": "1000" }, 1],
  ["chunked", {}, 101],
])("a %s body over the limit gets 413 before it has ended", async (_, headers, bytes) => {
  const hook = await listen({ maxBytes: 100 });
  const sending = request(hook.url, { method: "POST", headers: { ...authorized, ...headers } });
  sending.write("x".repeat(bytes));
  const [response] = await once(sending, "response");
  sending.destroy();
  expect([response.statusCode, await hook.status("x".repeat(100))]).toEqual([413, 202]);
});

test("only new, authentic events count against the rate limit, which recovers with time", async () => {
  const clock = manualClock();
  const hook = await listen({ perMinute: 2 }, { clock });
  for (let round = 0; round < 3; round++) {
    await hook.post("stranger", {});
    await hook.post("repeat", { ...authorized, "idempotency-key": "k" });
  }
  expect(await hook.status("second")).toBe(202);
  const refusal = await hook.post("third");
  expect([refusal.status, refusal.headers.get("retry-after")]).toEqual([429, "30"]);
  await clock.advance(30_000);
  expect(await hook.status("third")).toBe(202);
});

test("a failure to store gets 503 and can be retried, and a hopeless event gets 422", async () => {
  const store = failing(new Error("The disk is full."), new SafepointError("invalid_event", "Too deep."));
  const hook = await listen({}, { store });
  const send = () => hook.status("Hi", { ...authorized, "idempotency-key": "k" });
  expect([await send(), await send(), await send()]).toEqual([503, 422, 202]);
  expect([hook.events.length, hook.reports.length]).toEqual([1, 2]);
});

test("a request under way when the channel stops is answered, and then the port is free", async () => {
  const [entered, stored] = [deferred(), deferred()];
  const store = () => {
    entered.resolve();
    return stored.promise;
  };
  const hook = await listen({}, { store });
  const status = hook.status("Hi");
  await entered.promise;
  const stopped = hook.stop();
  expect(await hook.status("Late")).toBe(503);
  stored.resolve();
  expect(await status).toBe(202);
  await stopped;
  await expect(hook.post("Hi")).rejects.toThrow();
});

test("a mounted channel takes any path while it runs, and answers 503 otherwise", async () => {
  const channel = webhookChannel({ scheme: "bearer", secret });
  const make = () => new Request("http://localhost/any", { method: "POST", body: "Hi", headers: authorized });
  const status = async (request = make()) => (await channel.fetch(request)).status;
  expect(await status()).toBe(503);
  const run = await runChannel(channel);
  expect([await status(), channel.url]).toEqual([202, undefined]);
  const parsed = make();
  await parsed.text();
  expect([await status(parsed), run.reports[0].message]).toEqual([503, expect.stringMatching(/body parser/)]);
  await run.stop();
  expect(await status()).toBe(503);
});

test("channels share a port by their paths, and one can stop without the other", async () => {
  const port = await freePort();
  const [a, b] = await Promise.all([listen({ port, path: "/a" }), listen({ port, path: "/b" })]);
  await expect(listen({ port, path: "/a" })).rejects.toMatchObject({ code: "invalid_config" });
  expect(await a.status("A")).toBe(202);
  await a.stop();
  expect([await a.status("A"), await b.status("B")]).toEqual([503, 202]);
  expect([a, b].map(({ events }) => events.map(({ content }) => content))).toEqual([["A"], ["B"]]);
});

test("a port that another server holds is a mistake in the configuration", async () => {
  const port = Number(new URL((await listen()).url).port);
  await expect(listen({ port })).rejects.toMatchObject({ code: "invalid_config" });
});

test.each([
  [{ secret: undefined }, /secret/],
  [{ secret: [] }, /secret/],
  [{ secret: "" }, /secret/],
  [{ scheme: "standard", secret: "not base64!" }, /^(?!.*not base64).*whsec_/],
  [{ scheme: "none" }, /scheme/],
  [{ path: "hooks" }, /path/],
  [{ host: "127.0.0.1" }, /port/],
])("the options %j are refused", (options, message) => {
  expect(() => webhookChannel({ scheme: "bearer", secret, ...options })).toThrow(message);
});
