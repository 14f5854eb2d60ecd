import { McpServer } from "@modelcontextprotocol/server";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { call, deferred, start, until } from "../../support/harness.ts";
import { connect, desk, listed, serveModern, text, use } from "./servers.ts";

const program = (file, mode) => ({
  command: process.execPath,
  args: [`test/integrations/mcp/fixtures/${file}.mjs`, mode],
});

/** An HTTP server on the v2 SDK, with the tools in `site.names`. A call waits for the test to finish it. */
async function modern({ legacy, inputSchema = z.object({}), ...options } = {}) {
  const site = await serveModern(
    () => {
      const server = new McpServer({ name: "desk", version: "1" }, options);
      for (const name of site.names) {
        server.registerTool(name, { inputSchema }, (_, { mcpReq }) => {
          site.runs.push({ ...mcpReq, ...deferred() });
          return site.answer ?? site.runs.at(-1).promise;
        });
      }
      return server;
    },
    { legacy },
  );
  return Object.assign(site, {
    names: ["pay"],
    runs: [],
    started: (index = 0) => until(() => site.runs[index]),
  });
}

/** The list is read once more when the subscription is in place. */
async function subscribed(site, options) {
  const clock = manualClock();
  const server = await connect({ url: site.url, clock, ...options });
  await until(() => site.of("tools/list")[1]?.response.writableEnded);
  return { server, clock };
}

const reply = ({ id, response }, body, status = 200) =>
  response
    .writeHead(status, { "content-type": "application/json" })
    .end(JSON.stringify({ jsonrpc: "2.0", id, ...body }));

describe("over stdio", () => {
  test.each([
    ["reject", "modern"],
    ["serve", "legacy"],
  ])(
    "a v2 server set to %s legacy clients is %s, with progress, cancellation and changes",
    async (mode, era) => {
      const clock = manualClock();
      const server = await connect({ ...program("modern", mode), env: { KEY: "sk-very-secret" }, clock });
      // The second round is with a new process, which needs a new subscription.
      for (const _ of [1, 2]) {
        expect(await use(server, "era")).toBe(`${era} [hidden: KEY]`);
        expect(server.names()).toEqual(["die", "era", "hang"]);
        const { agent, news } = await start({ tools: server.tools, script: [call("hang")] });
        await agent.send("Go.");
        await news.next("progress", { text: "1/2" });
        await agent.interrupt();
        await until(() => server.tool("cancelled"));
        expect(await use(server, "die")).toContain("may have taken effect");
        await clock.advance(250);
        await until(() => !server.tool("cancelled"));
      }
    },
  );

  test.each(["answers {}", "stays silent", "exits"])(
    "a server that %s on an unknown method is connected",
    async (mode) => {
      // Any wait for a silent server would outlast the test.
      const server = await connect({ ...program("minimal", mode), connectMs: 3_600_000 });
      expect([await use(server, "hello"), server.reports]).toEqual(["Hello.", []]);
    },
  );
});

describe.each(["stateless", "reject"])("over HTTP, a v2 server with legacy: %s", (legacy) => {
  test("is spoken to in 2026-07-28, and its progress and results are masked", async () => {
    const site = await modern({ legacy });
    const { server } = await subscribed(site, { headers: { Authorization: "Bearer token-12345" } });
    const { agent, news, transcript } = await start({ tools: server.tools, script: [call("pay"), "Ok."] });
    await agent.send("Go.");
    const run = await site.started();
    const params = { progressToken: run._meta.progressToken, progress: 1, message: "With token-12345" };
    await run.notify({ method: "notifications/progress", params });
    await news.next("progress", { text: "With [hidden: Authorization] (1)" });
    run.resolve(text("Paid with token-12345."));
    await news.next("reply");
    expect(transcript().at(-1).text).toBe("Paid with [hidden: Authorization].");
    await server.close();
    await until(() => site.open.size === 0);
    for (const { headers } of site.seen) {
      expect(headers).toMatchObject({
        "mcp-protocol-version": "2026-07-28",
        "user-agent": expect.stringMatching(/^safepoint\//),
      });
    }
  });

  test("sees a halted call aborted, and no other", async () => {
    const site = await modern({ legacy });
    const { server } = await subscribed(site);
    const other = use(server, "pay");
    await site.started();
    const { agent } = await start({ tools: server.tools, script: [call("pay")] });
    await agent.send("Go.");
    const run = await site.started(1);
    await agent.interrupt();
    await until(() => run.signal.aborted);
    site.runs[0].resolve(text("Paid."));
    expect([await other, server.reports]).toEqual(["Paid.", []]);
  });

  test("announces a change, and one that came while the subscription was broken is noticed too", async () => {
    const site = await modern({ legacy });
    const { server, clock } = await subscribed(site);
    site.names = ["refund"];
    site.announce();
    await until(() => server.tool("refund"));

    site.names = ["audit"];
    site.of("subscriptions/listen")[0].response.destroy();
    await until(() => site.of("server/discover").length === 2);
    await clock.advance(250);
    await until(() => server.tool("audit"));
    site.names = ["close"];
    site.announce();
    await until(() => server.tool("close"));
    expect(server.reports).toEqual([]);
  });
});

describe("a modern HTTP server", () => {
  test("that dies fails its call, is reported, and is listed again when it is back", async () => {
    const site = await modern();
    const { server, clock } = await subscribed(site);
    const result = use(server, "pay");
    await site.started();
    site.stop();
    expect(await result).toContain("may have taken effect");
    await until(() => server.reports.length);
    site.names = ["refund"];
    await site.restart();
    await clock.advance(250);
    await until(() => server.tool("refund"));
    expect([site.runs.length, server.reports]).toEqual([1, [expect.stringContaining("desk is down")]]);
  });

  test.each([
    [5000, 5000],
    [0, 1000],
  ])(
    "that announces nothing and gives ttlMs %i is listed again at the first use after %i ms",
    async (ttlMs, lifeMs) => {
      const site = await modern({
        capabilities: { tools: { listChanged: false } },
        cacheHints: { "tools/list": { ttlMs } },
      });
      const clock = manualClock();
      const server = await connect({ url: site.url, clock });
      Object.assign(site, { names: ["pay", "refund"], answer: text("Paid.") });
      await clock.advance(lifeMs - 1);
      await use(server, "pay");
      expect([site.of("tools/list").length, site.of("subscriptions/listen")]).toEqual([1, []]);
      await clock.advance(1);
      await until(() => server.tool("refund"));
    },
  );

  test("that refuses the subscription is used all the same, and a call to a tool that is gone renews the list", async () => {
    const site = await modern();
    site.intercept = ({ method, response }) =>
      method === "subscriptions/listen" && response.writeHead(403).end();
    const server = await connect({ url: site.url, clock: manualClock() });
    site.names = ["refund"];
    expect(await use(server, "pay")).toMatch(/answered with an error.*not found/);
    await until(() => server.tool("refund"));
    expect(server.reports).toEqual([]);
  });

  test.each(["eu-1", "Zürich", " padded", "", "=?base64?x?="])(
    "gets the marked argument %j in a header too",
    async (region) => {
      const marked = (schema, name) => schema.meta({ "x-mcp-header": name });
      const inputSchema = z.object({
        region: marked(z.string(), "Region"),
        account: z.object({ live: marked(z.boolean(), "Live") }),
        absent: marked(z.string(), "Absent").optional(),
      });
      const site = Object.assign(await modern({ inputSchema }), { answer: text("Paid.") });
      const server = await connect({ url: site.url });
      expect(await use(server, "pay", { region, account: { live: false } })).toBe("Paid.");
      const names = Object.keys(site.of("tools/call")[0].headers).filter((name) =>
        name.startsWith("mcp-param-"),
      );
      expect(names.sort()).toEqual(["mcp-param-live", "mcp-param-region"]);
    },
  );

  test("loses only an odd tool of its list, and only an odd part of a result", async () => {
    const site = await modern();
    const results = {
      "tools/list": { tools: [listed("pay"), { name: "bare" }] },
      "tools/call": { content: [{ type: "hologram" }, { type: "text", text: "Paid." }] },
    };
    site.intercept = (entry) =>
      results[entry.method] && reply(entry, { result: { resultType: "complete", ...results[entry.method] } });
    const server = await connect({ url: site.url });
    expect(await use(server, "pay")).toMatch(/left out\.\)\nPaid\.$/);
    expect(server.reports).toEqual([expect.stringContaining('"bare" is left out')]);
  });

  test("that puts a call off gets it again with its state, and one that asks the user fails it", async () => {
    const site = await modern();
    const server = await connect({ url: site.url });
    const result = use(server, "pay");
    (await site.started()).resolve({ resultType: "input_required", requestState: "step-2" });
    (await site.started(1)).resolve(text("Paid."));
    expect([await result, site.runs[1].requestState()]).toEqual(["Paid.", "step-2"]);

    const params = { message: "Sure?", requestedSchema: { type: "object", properties: {} } };
    site.answer = {
      resultType: "input_required",
      inputRequests: { sure: { method: "elicitation/create", params } },
    };
    expect(await use(server, "pay")).toMatch(/^Error: .*elicitation/);
    expect(site.runs).toHaveLength(3);
  });

  test("that is replaced by a legacy one is connected anew", async () => {
    const site = await modern({ capabilities: { tools: { listChanged: false } } });
    const clock = manualClock();
    const server = await connect({ url: site.url, clock });
    site.handle = (await desk([listed("pay")], { answer: () => text("Paid.") })).handle;
    expect(await use(server, "pay")).toContain("did not run");
    await until(() => server.reports.length);
    await clock.advance(250);
    expect(await use(server, "pay")).toBe("Paid.");
  });

  test("that moves on to a later revision is reported, and the error names that revision", async () => {
    const site = await modern({ capabilities: { tools: { listChanged: false } } });
    const server = await connect({ url: site.url, clock: manualClock() });
    const error = {
      code: -32022,
      message: "Unsupported protocol version",
      data: { supported: ["2099-01-01"] },
    };
    site.intercept = (entry) => reply(entry, { error }, 400);
    await use(server, "pay");
    await until(() => server.reports.length);
    await expect(connect({ url: site.url })).rejects.toThrow("2099-01-01");
  });
});

test.each([
  ["403", ({ response }) => response.writeHead(403).end()],
  ["500", ({ response }) => response.writeHead(500).end()],
  ["202", ({ response }) => response.writeHead(202).end()],
  ["a web page", ({ response }) => response.writeHead(200, { "content-type": "text/html" }).end("<p>")],
  ["{}", (entry) => reply(entry, { result: {} })],
])("a legacy HTTP server that answers server/discover with %s is connected", async (_, answer) => {
  const site = await desk([listed("pay")], { answer: () => text("Paid.") });
  site.intercept = (entry) => entry.method === "server/discover" && answer(entry);
  const server = await connect({ url: site.url, connectMs: 3_600_000 });
  expect([await use(server, "pay"), server.reports]).toEqual(["Paid.", []]);
});
