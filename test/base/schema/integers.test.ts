import { once } from "node:events";
import { createServer } from "node:http";
import { text as textOf } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import fc from "fast-check";
import { defineTool, webhookChannel } from "safepoint";
import * as v from "valibot";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { parseJson } from "../../../base/json.ts";
import { parseArguments, writeArguments } from "../../../base/schema/bigint-json.ts";
import { answer } from "../../integrations/mcp/fixtures/orders.mjs";
import { connect, use } from "../../integrations/mcp/servers.ts";
import { describeBuses } from "../../support/buses.ts";
import { bySteps, family, last, spawn } from "../../support/family.ts";
import { call, peek, start, until } from "../../support/harness.ts";

// As numbers, these two are the same.
const [ID, NEXT] = ["1234567890123456789", "1234567890123456790"];

test.each([
  [`[${ID},-${NEXT}]`, [ID, `-${NEXT}`]],
  ["[9007199254740991,9007199254740992]", [9007199254740991, "9007199254740992"]],
  [`[0.${ID},1e300,${ID}e-18]`, [Number(`0.${ID}`), 1e300, Number(`${ID}e-18`)]],
  [`{"a\\"":"x: ${ID} \\\\","b":${ID}}`, { 'a"': `x: ${ID} \\`, b: ID }],
])("%s keeps its digits, and all else stays as it is", (text, value) =>
  expect(parseJson(text)).toEqual(value),
);

test("quotes do not make bad JSON good", () => expect(() => parseJson(`{${ID}:1}`)).toThrow(SyntaxError));

test("any JSON beside any long integer is read and written back as it was", () => {
  const json = fc.jsonValue().filter((value) => !/\d{16}/.test(JSON.stringify(value)));
  fc.assert(
    fc.property(json, fc.bigInt({ min: 2n ** 53n, max: 2n ** 200n }), (value, integer) => {
      const text = `[${JSON.stringify(value)},${integer}]`;
      expect(parseJson(text)).toEqual([JSON.parse(text)[0], String(integer)]);
      expect(writeArguments(parseArguments(text))).toBe(text);
    }),
    { seed: 1, numRuns: 300 },
  );
});

describeBuses("a long integer", (makeBus) => {
  test("in each part of an envelope reaches the model, the outputs and the next worker", async () => {
    const bus = makeBus();
    const { news, runtime } = await start({ bus, script: ["Ok."] });
    const body = `{"id":${ID},"content":[${ID}],"context":{"a":${ID}},"source":{"type":"user","b":${ID}},"metadata":{"c":${ID}}}`;
    await (await peek(bus)).publish("assistant.alice", { lane: "input", body: Buffer.from(body) });
    await news.settled(ID);
    expect(news.of("input")[0].event).toMatchObject({ content: [ID], context: { a: ID }, source: { b: ID } });
    await runtime.close();

    const { agent, transcript } = await start({ bus, script: ["Ok."] });
    await agent.ask({ content: { next: BigInt(NEXT) } });
    expect(transcript().map(({ text }) => text)).toEqual([
      expect.stringContaining(ID),
      "Ok.",
      expect.stringContaining(NEXT),
    ]);
    expect((await agent.status()).metadata).toEqual({ c: ID });
  });
});

test("a webhook's long integer reaches the model", async () => {
  const secret = "s".repeat(32);
  const channel = webhookChannel({ scheme: "bearer", secret, to: { kind: "assistant", name: "alice" } });
  const { turns } = await start({ channels: [channel], script: ["Ok."] });
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
  await channel.fetch(new Request("http://127.0.0.1/", { method: "POST", headers, body: `{"order":${ID}}` }));
  expect(last(await until(() => turns()[0]))).toContain(ID);
});

describe("in a tool's arguments", () => {
  async function run(input, text) {
    const got = [];
    const tool = defineTool({ name: "find", description: "", input, run: ({ a }) => got.push(a) });
    const { agent, transcript } = await start({ tools: [tool], script: [call("find", text), "Ok."] });
    await agent.ask("Go.");
    return { got, result: transcript().at(-1).text };
  }
  const zod = (a) => z.object({ a });
  const plain = (a) => ({ type: "object", properties: { a } });
  const both = [BigInt(ID), BigInt(NEXT)];

  test.each([
    [zod(z.array(z.string())), `{"a":[${ID},${NEXT}]}`, [ID, NEXT]],
    [zod(z.array(z.string())), `{a:[${ID},'${NEXT}',],}`, [ID, NEXT]],
    [zod(z.array(z.bigint())), `{"a":[${ID},"${NEXT}",5,"6"]}`, [...both, 5n, 6n]],
    [zod(z.record(z.string(), z.int64().nullable())), `{"a":{"b":${ID}}}`, { b: BigInt(ID) }],
    [zod(z.json()), `{"a":{"b":${ID}}}`, { b: ID }],
    [zod(z.union([z.number(), z.string()])), `{"a":${ID}}`, ID],
    [zod(z.number()), '{"a":100000000000000000000}', 1e20],
    [plain({ type: "array", items: { type: "integer" } }), `{"a":[${ID},"${NEXT}",5]}`, [...both, 5]],
    [plain({ type: "array", items: { type: "integer" } }), `{"a":"[${ID},${NEXT}]"}`, both],
    [plain({ type: "string" }), `{"a":${ID}}`, ID],
  ])("it takes the type that the schema asks for (%#)", async (input, text, expected) => {
    expect((await run(input, text)).got).toEqual([expected]);
  });

  test.each([
    [zod(z.number()), ID],
    [zod(z.int().optional()), `"${ID}"`],
    [zod(z.coerce.number()), `"${ID}"`],
    [toStandardJsonSchema(v.object({ a: v.number() })), ID],
  ])("a number that cannot hold it is refused (%#)", async (input, text) => {
    const { got, result } = await run(input, `{"a":${text}}`);
    expect([got, result]).toEqual([[], expect.stringContaining(`${ID} is too large`)]);
  });
});

test("a sub-agent's report keeps its digits", async () => {
  const { root, news } = await family({
    lead: { subagents: ["aide"], script: bySteps(spawn("aide")) },
    aide: { output: z.object({ a: z.string(), b: z.bigint() }), script: [`{"a":${ID},"b":${NEXT}}`] },
  });
  await root.ask("Go.");
  const { event } = await until(() => news.of("input").find(({ event }) => event.task));
  expect(event.content).toEqual({ a: ID, b: NEXT });
});

describe("an MCP server gets a bare number, and its result keeps the digits", { tags: "integration" }, () => {
  async function overHttp(type, frame) {
    const http = createServer(async (request, response) => {
      const json = request.method === "POST" && answer(await textOf(request));
      if (!json) return response.writeHead(request.method === "POST" ? 202 : 405).end();
      response.writeHead(200, { "content-type": type });
      for (const piece of frame(json).match(/.{1,7}/gs)) response.write(piece);
      response.end();
    });
    await once(http.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => http.close().closeAllConnections());
    return { url: `http://127.0.0.1:${http.address().port}/mcp` };
  }
  const program = fileURLToPath(new URL("../../integrations/mcp/fixtures/orders.mjs", import.meta.url));

  test.each([
    ["over stdio", () => ({ command: process.execPath, args: [program, "stdio"] })],
    ["as JSON", () => overHttp("application/json", (json) => json)],
    ["as events", () => overHttp("text/event-stream", (json) => `data: ${json}\n\n`)],
  ])("%s", async (_, options) => {
    const server = await connect(await options());
    expect(server.tool("echo").spec.parameters.properties.id.maximum).toBeTypeOf("number");
    expect(await use(server, "echo", { id: ID })).toContain(`{"bare":"${ID}"}`);
  });
});
