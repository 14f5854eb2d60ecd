import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { getRequestListener } from "@hono/node-server";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { mcpServer } from "safepoint/mcp";
import { onTestFinished } from "vitest";
import { call, deferred, start, until } from "../../support/harness.ts";

export const text = (said) => ({ content: [{ type: "text", text: said }] });
export const listed = (name, rest = {}) => ({ name, inputSchema: { type: "object" }, ...rest });

/** `mcpServer`, closed with the test. What it logs is in `reports`. */
export async function connect(options) {
  const [reports, notes] = [[], []];
  const logger = { error: (_, message) => reports.push(message), info: (_, message) => notes.push(message) };
  const server = await mcpServer({ name: "desk", prefix: "", logger, ...options });
  onTestFinished(() => server.close());
  const names = () => server.tools().map(({ name }) => name);
  const tool = (wanted) => server.tools().find(({ name }) => name === wanted);
  return { ...server, reports, notes, names, tool };
}

/** What an agent's model reads after it makes one call. */
export async function use(server, name, input) {
  const { agent, transcript } = await start({ tools: server.tools, script: [call(name, input), "Ok."] });
  await agent.ask("Go.");
  return transcript().find(({ role }) => role === "tool").text;
}

/** Serves `site.handle` on a free loopback port, and keeps a record of the requests. */
async function host(handle) {
  const site = { handle, sessions: new Map(), seen: [], open: new Set(), intercept: () => false };
  const http = createServer(async (request, response) => {
    const body = request.method === "POST" ? await json(request) : undefined;
    const entry = { verb: request.method, headers: request.headers, response, ...body };
    site.seen.push(entry);
    site.open.add(entry);
    response.on("close", () => site.open.delete(entry));
    if (site.intercept(entry, request)) return;
    await site.handle(request, response, body);
  });
  const listen = (port) => once(http.listen(port, "127.0.0.1"), "listening");
  await listen(0);
  const { port } = http.address();
  const stop = () => {
    http.close();
    http.closeAllConnections();
    site.sessions.clear();
  };
  onTestFinished(stop);
  return Object.assign(site, {
    url: `http://127.0.0.1:${port}/mcp`,
    stop,
    restart: () => listen(port),
    of: (wanted) => site.seen.filter(({ method }) => method === wanted),
  });
}

/** Serves legacy MCP with the v1 SDK, with a server from `create` for each session. */
export async function serve(create, options = () => ({})) {
  const site = await host(async (request, response, body) => {
    const id = request.headers["mcp-session-id"];
    if (id && !site.sessions.has(id)) return response.writeHead(404).end();
    let transport = site.sessions.get(id);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (made) => site.sessions.set(made, transport),
        ...options(),
      });
      await create().connect(transport);
    }
    await transport.handleRequest(request, response, body);
  });
  return site;
}

/** Serves MCP with the v2 SDK, with a server from `create` for each request. */
export async function serveModern(create, options) {
  const handler = createMcpHandler(create, options);
  onTestFinished(() => handler.close());
  const site = await host((request, response, parsedBody) =>
    getRequestListener((web) => handler.fetch(web, { parsedBody }), { overrideGlobalObjects: false })(
      request,
      response,
    ),
  );
  return Object.assign(site, { announce: () => handler.notify.toolsChanged() });
}

/** An HTTP server with these tools. A call gets `answer`'s result, or else waits for the test to finish it. */
export async function desk(tools, { answer, list, transport } = {}) {
  const state = { tools, runs: [], servers: [] };
  const site = await serve(() => {
    const server = new Server(
      { name: "desk", version: "1" },
      { capabilities: { tools: { listChanged: true } } },
    );
    server.setRequestHandler(
      ListToolsRequestSchema,
      ({ params }) => list?.(params?.cursor) ?? { tools: state.tools },
    );
    // Not a handler, whose results the SDK would check: a server in another language may send anything.
    server.fallbackRequestHandler = async (request, extra) => {
      const run = { ...CallToolRequestSchema.parse(request).params, ...extra, ...deferred() };
      state.runs.push(run);
      return answer ? answer(run) : run.promise;
    };
    state.servers.push(server);
    return server;
  }, transport);
  return Object.assign(site, {
    runs: state.runs,
    started: (index = 0) => until(() => state.runs[index]),
    async change(next, { announce = true } = {}) {
      state.tools = next;
      if (!announce) return;
      await until(() => [...site.open].some(({ verb, response }) => verb === "GET" && response.headersSent));
      await state.servers.at(-1).sendToolListChanged();
    },
  });
}
