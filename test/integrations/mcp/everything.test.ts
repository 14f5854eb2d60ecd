import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { call, start, until } from "../../support/harness.ts";
import { connect, serve, use } from "./servers.ts";

const program = {
  command: process.execPath,
  args: ["node_modules/@modelcontextprotocol/server-everything/dist/index.js", "stdio"],
};

// Its own HTTP entry point listens on every interface.
async function endpoint() {
  const { url } = await serve(() => {
    const { server, cleanup } = createServer();
    onTestFinished(() => cleanup());
    return server;
  });
  return { url };
}

test.each([
  ["stdio", () => program],
  ["streamable HTTP", endpoint],
])("an agent uses server-everything over %s", async (_, where) => {
  const server = await connect({ ...(await where()), background: ["trigger-long-running-operation"] });
  expect(server.tool("get-sum").spec.parameters).toEqual({
    type: "object",
    properties: {
      a: { type: "number", description: "First number" },
      b: { type: "number", description: "Second number" },
    },
    required: ["a", "b"],
  });
  expect(await use(server, "get-sum", { a: 2, b: 3 })).toBe("The sum of 2 and 3 is 5.");
  expect(await use(server, "get-sum", { a: "two" })).toMatch(
    /^Error: Invalid arguments\. .*required property "b"; a: .*Expected "number"\. The call did not run\.$/,
  );
  expect(JSON.parse(await use(server, "get-structured-content", { location: "Chicago" }))).toHaveProperty(
    "humidity",
  );
  expect(await use(server, "get-resource-links", { count: 1 })).toMatch(
    /\nResource link: \{"uri":"demo:\/\//,
  );
  expect(await use(server, "get-resource-reference", {})).toMatch(/\nResource demo:\S+:\nResource 1: /);
  expect(await use(server, "get-resource-reference", { resourceId: -1 })).toMatch(
    /^Error: Invalid resourceId/,
  );

  const viewer = await start({ tools: server.tools, script: [call("get-tiny-image"), "Ok."] });
  await viewer.agent.ask("Look.");
  expect(viewer.transcript().at(-1).images).toMatchObject([
    { url: expect.stringMatching(/^data:image\/png;base64,iVBOR/) },
  ]);

  const slow = call("trigger-long-running-operation", { duration: 0.3, steps: 3 });
  // The SDK drops progress that it reads together with the result, as after a stall. The call is then made again.
  const result = await until(async () => {
    const { agent, news, transcript } = await start({
      tools: server.tools,
      script: [slow, "Started.", "Done."],
    });
    await agent.send("Go.");
    await news.next("reply", { text: "Done." });
    return news.of("progress").some(({ text }) => text === "1/3") && transcript().at(-1).text;
  });
  expect(result).toContain("Long running operation completed");
  await until(() => server.reports.length > 0);
  expect(server.reports).toEqual([expect.stringContaining("is left out: it runs only as an MCP task")]);
});

test("a stdio server gets a minimal environment and env, whose values the model does not see", async () => {
  vi.stubEnv("HOST_SECRET", "not for servers");
  onTestFinished(() => vi.unstubAllEnvs());
  const env = { KEY: 'se"cret-123', ROOT: "/srv/docs", DEBUG: "1", UNSET: undefined };
  const server = await connect({ ...program, env, unmasked: ["ROOT"], include: ["get-env"] });
  const seen = JSON.parse(await use(server, "get-env"));
  expect(seen.PATH).toBe(process.env.PATH);
  for (const key of ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]) delete seen[key];
  expect(seen).toEqual({ KEY: "[hidden: KEY]", ROOT: "/srv/docs", DEBUG: "1" });
});
