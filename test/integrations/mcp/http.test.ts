import { readFileSync } from "node:fs";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { maskFor } from "../../../integrations/mcp/secrets.ts";
import { call, start, until } from "../../support/harness.ts";
import { connect, desk, listed, serve, text, use } from "./servers.ts";

const resumable = () => ({ eventStore: new InMemoryEventStore(), retryInterval: 10 });
const STYLES = [
  ["a stream", undefined],
  ["a resumable stream", resumable],
  ["plain JSON", () => ({ enableJsonResponse: true })],
];
const pay = [listed("pay")];
const paid = { answer: () => text("Paid.") };

test.each(STYLES)(
  "a server that dies while it answers by %s fails the call, and comes back",
  async (_, transport) => {
    const site = await desk(pay, { transport });
    const clock = manualClock();
    const server = await connect({ url: site.url, clock });
    const result = use(server, "pay");
    await site.started();
    site.stop();
    expect(await result).toContain("may have taken effect");
    await until(() => server.reports.length);
    expect(await use(server, "pay")).toContain("did not run");

    await site.restart();
    await clock.advance(250);
    const again = use(server, "pay", { second: true });
    (await site.started(1)).resolve(text("Paid."));
    expect([await again, site.runs.map((run) => run.arguments)]).toEqual(["Paid.", [{}, { second: true }]]);
    expect(server.reports).toEqual([expect.stringContaining("desk is down")]);
  },
);

test.each(STYLES)("a cancelled call that is answered by %s leaves no request open", async (_, transport) => {
  const site = await desk(pay, { transport });
  const server = await connect({ url: site.url });
  const { agent } = await start({ tools: server.tools, script: [call("pay")] });
  await agent.send("Go.");
  const run = await site.started();
  await agent.interrupt();
  await until(() => run.signal.aborted && !site.open.has(site.of("tools/call")[0]));
  const next = use(server, "pay");
  (await site.started(1)).resolve(text("Paid."));
  expect([await next, server.reports, site.of("initialize").length]).toEqual(["Paid.", [], 1]);
});

test("a broken stream fails its own call and no other, and the call is not sent again", async () => {
  const site = await desk(pay);
  const server = await connect({ url: site.url });
  const first = use(server, "pay");
  await site.started();
  const second = use(server, "pay");
  const run = await site.started(1);
  site.of("tools/call")[0].response.destroy();
  expect(await first).toContain("may have taken effect");
  run.resolve(text("Paid."));
  expect([await second, site.runs.length, server.reports]).toEqual(["Paid.", 2, []]);
});

test("a burst of 503s cancels no call that runs, and the session ends after the last", async () => {
  const site = await desk(pay);
  const server = await connect({ url: site.url, clock: manualClock() });
  const healthy = use(server, "pay");
  const run = await site.started();
  site.intercept = ({ verb, response }) => verb === "POST" && response.writeHead(503).end();
  expect(await use(server, "pay")).toContain("HTTP 503");
  await until(() => server.reports.length);
  site.intercept = () => false;
  run.resolve(text("Paid."));
  expect([await healthy, site.of("notifications/cancelled")]).toEqual(["Paid.", []]);
  await until(() => site.seen.some(({ verb }) => verb === "DELETE"));
});

test("a failed call has the code mcp_failed", async () => {
  const site = await desk(pay, { answer: () => ({ ...text("No funds."), isError: true }) });
  const server = await connect({ url: site.url });
  const run = () => server.tool("pay").run({}, { signal: new AbortController().signal });
  await expect(run()).rejects.toMatchObject({ code: "mcp_failed", message: "No funds." });
  await server.close();
  await expect(run()).rejects.toMatchObject({ code: "mcp_failed" });
});

test("the server is told the package's version", async () => {
  const site = await desk(pay);
  await connect({ url: site.url });
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(site.of("initialize")[0].params.clientInfo).toEqual({ name: "safepoint", version });
});

test.each([
  [undefined, /^safepoint\/\d+\.\d+\.\d+/],
  [{ "User-Agent": "crm-bot/2" }, /^crm-bot\/2$/],
])("with the headers %j, every request has the User-Agent %s", async (headers, expected) => {
  const site = await desk(pay, paid);
  const server = await connect({ url: site.url, headers });
  await use(server, "pay");
  await until(() => site.seen.some(({ verb }) => verb === "GET"));
  await server.close();
  expect(new Set(site.seen.map(({ verb }) => verb))).toEqual(new Set(["POST", "GET", "DELETE"]));
  for (const { headers } of site.seen) expect(headers["user-agent"]).toMatch(expected);
});

test.each(["bob:p%40ssw0rd%21x", "tokenasname"])(
  "the Basic header for %s@ is hidden, decoded too",
  async (login) => {
    function answer({ requestInfo }) {
      const { authorization } = requestInfo.headers;
      return text(`${authorization} ${Buffer.from(authorization.slice(6), "base64")}`);
    }
    const site = await desk(pay, { answer });
    const server = await connect({ url: site.url.replace("//", `//${login}@`) });
    expect(await use(server, "pay")).toMatch(/^Basic \[hidden: url\] (bob:)?\[hidden: url\]:?$/);
  },
);

const at = (query, rest) => ({ url: `http://127.0.0.1/mcp?${query}`, ...rest });
test.each([
  [at("key=abc+def/ghi=="), "abc+def/ghi==", "[hidden: url]"],
  [at("key=abc+def/ghi=="), "abc def/ghi==", "[hidden: url]"],
  [at("k=9f86d081884c7d659a2f"), "9f86d081884c7d659a2f", "[hidden: url]"],
  [at("", { headers: { Cookie: "a=1; sid=SESSION123" } }), "SESSION123", "[hidden: Cookie]"],
  [{ env: { DB: "postgres://u:p%40ssword1@h/db" } }, "p@ssword1", "[hidden: DB]"],
  [at("env=production"), "reproduction", "reproduction"],
  [at("sort_key=created", { unmasked: ["sort_key"] }), "created", "created"],
  [at("sort_key=created", { unmasked: ["url"] }), "created", "created"],
])("with %j, %s reads as %s", (options, said, read) => {
  expect(maskFor(options).text(said)).toBe(read);
});

test("a stream that the server closes is resumed, and one that cannot be resumed fails", async () => {
  const site = await desk(pay, { transport: resumable });
  const server = await connect({ url: site.url });
  const result = use(server, "pay");
  const run = await site.started();
  run.closeSSEStream();
  await until(() =>
    site.seen.some(({ headers, response }) => headers["last-event-id"] && response.headersSent),
  );
  run.resolve(text("Paid."));
  expect([await result, site.runs.length]).toEqual(["Paid.", 1]);

  site.intercept = ({ headers, response }) => headers["last-event-id"] && response.writeHead(500).end();
  const lost = use(server, "pay");
  (await site.started(1)).closeSSEStream();
  expect(await lost).toContain("may have taken effect");
});

test("a stream that ended in an error is not resumed", async () => {
  const site = await desk(pay, { transport: resumable });
  const server = await connect({ url: site.url });
  const failed = use(server, "pay");
  (await site.started()).reject(new Error("No funds."));
  expect(await failed).toContain("No funds.");
  // This one is resumed after the same delay, and so after the first would have been.
  const result = use(server, "pay");
  const run = await site.started(1);
  run.closeSSEStream();
  const resumptions = () => site.seen.filter(({ headers }) => headers["last-event-id"]);
  await until(() => resumptions().some(({ response }) => response.headersSent));
  run.resolve(text("Paid."));
  expect([await result, resumptions().length]).toEqual(["Paid.", 1]);
});

test("an expired session is renewed, and each call that it refused runs once", async () => {
  const site = await desk(pay, paid);
  const server = await connect({ url: site.url });
  await until(() => site.seen.some(({ verb }) => verb === "GET"));
  site.sessions.clear();
  expect(await Promise.all([1, 2, 3].map(() => use(server, "pay")))).toEqual(["Paid.", "Paid.", "Paid."]);
  expect([site.runs.length, site.of("initialize").length, server.reports]).toEqual([3, 2, []]);
  await server.close();
  expect(site.seen.at(-1)).toMatchObject({
    verb: "DELETE",
    headers: { "mcp-session-id": site.runs[0].sessionId },
  });
  await until(() => site.open.size === 0);
});

test("a call is not sent to a tool that the new session describes differently", async () => {
  const site = await desk([listed("pay", { annotations: { readOnlyHint: true } })], paid);
  const server = await connect({ url: site.url, trusted: true });
  await until(() => site.seen.some(({ verb }) => verb === "GET"));
  await site.change(pay, { announce: false });
  site.sessions.clear();
  expect([await use(server, "pay"), site.runs]).toEqual([expect.stringMatching(/changed.*did not run/), []]);
});

test("a server that hangs while it is connected again delays no model call, and no call for long", async () => {
  const site = await desk(pay, paid);
  const clock = manualClock();
  const server = await connect({ url: site.url, clock });
  site.stop();
  await until(() => server.reports.length);
  site.intercept = () => true;
  await site.restart();
  await clock.advance(250);
  const { agent, turns } = await start({ tools: server.tools, script: ["Hi."] });
  expect([(await agent.ask("Hello.")).text, turns()[0].tools.length]).toEqual(["Hi.", 5]);
  await until(() => site.of("server/discover").length === 2);
  await clock.advance(3000);
  expect(await use(server, "pay")).toMatch(/It is down.*did not run/);
});

test.each([
  [429, "did not run"],
  [403, "did not run"],
  [502, "may have taken effect"],
])("after HTTP %i the model reads that the call %s, and no secret", async (status, outcome) => {
  const site = await desk(pay, paid);
  const headers = { Authorization: "Bearer token-12345" };
  const server = await connect({ url: `${site.url}?key=key-67890`, headers });
  site.intercept = ({ method, headers, response }, { url }) =>
    method === "tools/call" &&
    response.writeHead(status).end(`Bad ${headers.authorization.slice(7)} at ${url}`);
  const result = await use(server, "pay");
  expect(result).toContain(
    `HTTP ${status}: Bad [hidden: Authorization] at /mcp?key=[hidden: url]. The call ${outcome}`,
  );
  expect(site.of("tools/call")).toHaveLength(1);
});

test("headers do not follow a redirect to another origin", async () => {
  const [site, other] = [await serve(), await desk(pay)];
  site.intercept = ({ response }) => response.writeHead(307, { location: other.url }).end();
  await expect(connect({ url: site.url, headers: { "x-key": "key-12345" } })).rejects.toThrow("HTTP 307");
  expect([site.seen[0].headers["x-key"], other.seen]).toEqual(["key-12345", []]);
});
