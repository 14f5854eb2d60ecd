import { once } from "node:events";
import { createServer, get } from "node:http";
import { memoryBus } from "safepoint";
import { createInspector } from "safepoint/inspector";
import { expect, onTestFinished, test, vi } from "vitest";
import { start, until } from "../support/harness.ts";
import { inspect } from "./inspect.ts";

const hello = { action: "send", agent: "assistant.alice", text: "Hello." };

test("each API route needs the token in its header, and the page holds none", async () => {
  const { inspector, request } = await inspect(memoryBus());
  const { token } = inspector;
  for (const [method, route] of [
    ["GET", "setup"],
    ["GET", "changes"],
    ["GET", "agent"],
    ["GET", "unread"],
    ["POST", "control"],
  ]) {
    for (const authorization of ["", token, `Bearer ${token}x`]) {
      const headers = { authorization, cookie: `token=${token}` };
      expect((await request(`/api/${route}?token=${token}`, { method, headers })).status).toBe(401);
    }
  }
  const page = await request("/", { headers: { authorization: "" } });
  expect([page.status, page.headers.get("referrer-policy")]).toEqual([200, "no-referrer"]);
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  expect(await page.text()).not.toContain(token);
  expect((await request("/..%2Finspector.ts")).status).toBe(404);
});

test("the page is sent only the charts that it draws", async () => {
  const { request } = await inspect(memoryBus());
  const { charts } = await (await request("/api/setup")).json();
  expect(Object.keys(charts)).toEqual(["agent", "call"]);
});

test("another origin or host is refused though it has the token, unless it is listed", async () => {
  const { bus, agent } = await start({ script: ["Hi."] });
  const { control, request } = await inspect(bus, { origins: ["https://ops.example.com"] });
  const refused = [
    { origin: "https://other.example.com" },
    { origin: "null" },
    { origin: "http://localhost:1" },
    { host: "other.example.com", origin: "http://other.example.com" },
    { host: "localhost.example.com" },
    { host: "ops.example.com", origin: "http://ops.example.com" },
  ];
  for (const headers of refused) expect((await control(hello, { headers })).status).toBe(403);
  expect(await agent.history()).toEqual([]);
  for (const headers of [
    { origin: "http://localhost" },
    { host: "ops.example.com", origin: "https://ops.example.com" },
  ])
    expect((await request("/api/setup", { headers })).status).toBe(200);
});

test("it listens on loopback, checks the Host header there, and names a port that is taken", async () => {
  const { inspector } = await inspect(memoryBus());
  const url = new URL(await inspector.listen());
  expect([url.hostname, url.search, url.hash]).toEqual(["127.0.0.1", "", `#token=${inspector.token}`]);
  const [response] = await once(get(url, { headers: { host: "other.example.com" } }), "response");
  expect(response.resume().statusCode).toBe(403);
  await expect(inspector.listen({ port: Number(url.port) })).rejects.toThrow(
    `cannot listen on port ${url.port}`,
  );
});

test("it can be mounted by a framework that cuts the path, and leaves the globals alone", async () => {
  const globals = [Request, Response];
  const { inspector } = await inspect(memoryBus(), { basePath: "/ops/agents/" });
  const server = createServer((request, response) => {
    inspector.handle(Object.assign(request, { originalUrl: request.url, url: "/" }), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const base = `http://127.0.0.1:${server.address().port}/ops/agents`;
  const page = await fetch(base);
  expect([page.url, page.status, (await fetch(`${base}/api/setup`)).status]).toEqual([`${base}/`, 200, 401]);
  expect([Request, Response]).toEqual(globals);
  await inspector.close();
  expect((await fetch(base)).status).toBe(503);
});

test("bad requests are refused with their cause, and a read-only inspector changes nothing", async () => {
  const { bus, agent } = await start();
  const { control, request, logged } = await inspect(bus);
  const answers = [
    await control({ ...hello, strategy: "now" }),
    await control({ ...hello, agent: "alice" }),
    await control({ ...hello, agent: "nobody.alice" }),
    await control({ ...hello, text: "x".repeat(2 ** 20) }),
    await control({ action: "approve", agent: hello.agent, callId: "none", approved: true }),
    await request("/api/control", { method: "POST", body: "{" }),
    await request("/api/agent?agent=assistant.alice&width=100000"),
    await (await inspect(bus, { readOnly: true })).control(hello),
  ];
  expect(answers.map(({ status }) => status)).toEqual([400, 400, 404, 413, 400, 400, 400, 403]);
  expect((await answers[0].json()).error).toContain("strategy");
  expect([await agent.history(), logged]).toEqual([[], []]);
});

test.each([{ token: "short" }, { origins: ["ops.example.com"] }, { basePath: "/:any" }, { bus: undefined }])(
  "the option %o is refused",
  (options) =>
    expect(createInspector({ bus: memoryBus(), ...options })).rejects.toThrow(Object.keys(options)[0]),
);

test("a logger that rejects harms nothing, and the console is told in its place", async () => {
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const connect = async (host) => ({
    ...(await memoryBus().connect(host)),
    journalAfter: () => Promise.reject(new Error("no disk")),
  });
  const { view } = await inspect(
    { connect },
    { logger: { error: () => Promise.reject(new Error("no log")) } },
  );
  expect(await view()).toEqual({ error: "no disk" });
  await until(() => printed.mock.calls.flat().includes("safepoint: no disk"));
});

test("a bad logger is refused before the bus is connected", async () => {
  const connect = vi.fn();
  const logger = { error() {}, warn: "loud" };
  await expect(createInspector({ bus: { connect }, logger })).rejects.toThrow(
    /createInspector.*logger\.warn/,
  );
  expect(connect).not.toHaveBeenCalled();
});
