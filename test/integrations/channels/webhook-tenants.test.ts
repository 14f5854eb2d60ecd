import { webhookChannel } from "safepoint";
import { expect, test } from "vitest";
import { start, until } from "../../support/harness.ts";

const SECRETS = { acme: "acme-token", zeta: ["old-token", "zeta-token"] };

async function serve(options = {}) {
  const channel = webhookChannel({
    scheme: "bearer",
    tenant: ({ url }) => url.searchParams.get("tenant"),
    secret: async (tenant) => SECRETS[tenant],
    to: ({ content }) => ({ kind: "assistant", name: content.agent }),
    metadata: ({ tenant }) => ({ tenant }),
    ...options,
  });
  const errors = [];
  const { runtime } = await start({ script: () => "Seen.", channels: [channel], errors });
  async function post(tenant, token, agent = tenant, id = "1") {
    const headers = {
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
      "idempotency-key": id,
    };
    const body = JSON.stringify({ agent, metadata: { admin: true } });
    const response = await channel.fetch(
      new Request(`http://localhost/?tenant=${tenant}`, { method: "POST", headers, body }),
    );
    return { status: response.status, text: await response.text() };
  }
  return { runtime, post, errors };
}

test("each tenant has its own secret, ids and rate limit, and the channel sets its metadata", async () => {
  const { runtime, post } = await serve({ perMinute: 1 });
  expect((await post("acme", "acme-token")).status).toBe(202);
  expect((await post("acme", "acme-token", "acme", "2")).status).toBe(429);
  expect((await post("zeta", "zeta-token", "zeta/orders")).status).toBe(202);
  const agent = runtime.agent("assistant", "zeta/orders");
  await until(async () => (await agent.history()).length > 1);
  expect((await agent.status()).metadata).toEqual({ tenant: "zeta" });
});

test("an unknown tenant is refused as a wrong secret is", async () => {
  const { post, errors } = await serve();
  const wrong = await post("acme", "zeta-token");
  expect(wrong.status).toBe(401);
  for (const tenant of ["nobody", "constructor", "", "acme/x"])
    expect(await post(tenant, "acme-token")).toEqual(wrong);
  expect(errors).toEqual([]);
});

test("a tenant's secret does not reach another tenant's agent", async () => {
  const { runtime, post, errors } = await serve();
  for (const agent of ["zeta", "acme2"]) expect((await post("acme", "acme-token", agent)).status).toBe(422);
  expect(errors[0].message).toContain('routed to "zeta"');
  expect(await runtime.list({ kind: "assistant" })).toEqual([]);
});

test("a lookup that fails asks the sender to try again, and a secret function needs a tenant function", async () => {
  const { post } = await serve({ secret: () => Promise.reject(new Error("database down")) });
  expect((await post("acme", "acme-token")).status).toBe(503);
  expect(() => webhookChannel({ scheme: "bearer", secret: () => "token" })).toThrow("tenant function");
});
