import { readdirSync, readFileSync } from "node:fs";
import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { call, start, until } from "../../support/harness.ts";
import { connect, desk, listed, text, use } from "./servers.ts";

const echo = { answer: (run) => text(`${run.name} ${JSON.stringify(run.arguments)}`) };
const offering = async (tools, options) => connect({ url: (await desk(tools, echo)).url, ...options });
const taking = (schema) => listed("take", { inputSchema: { type: "object", ...schema } });

test("names are legal and distinct, and do not depend on the other tools", async () => {
  const originals = [
    "a.b",
    "a/b",
    "a_b",
    "天气",
    "天空",
    `${"x".repeat(70)}1`,
    `${"x".repeat(70)}2`,
    "constructor",
  ];
  const server = await offering(
    originals.map((name) => listed(name)),
    { prefix: undefined, timeoutMs: {} },
  );
  for (const name of server.names()) expect(name).toMatch(/^desk_[a-zA-Z0-9_-]{1,59}$/);
  const reached = await Promise.all(server.names().map((name) => use(server, name)));
  expect(reached.sort()).toEqual(originals.map((name) => `${name} {}`).sort());
  expect((await offering([listed("a.b")], { prefix: undefined })).names()).toEqual(["desk_a_b_2e7336"]);
  expect(server.names()).toEqual(expect.arrayContaining(["desk_a_b", "desk_a_b_2e7336"]));
});

test("no server can take the name of a built-in tool", async () => {
  const sources = ["actors", "plugins", "integrations"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((path) => `${folder}/${path}`))
    .filter((path) => path.endsWith(".ts"));
  const builtIn = sources.flatMap((path) =>
    [...readFileSync(path, "utf8").matchAll(/name: "([a-z_]+)",\s+description/g)].map(([, name]) => name),
  );
  expect(builtIn).toEqual(
    expect.arrayContaining(["list_tasks", "ask_user", "run_shell", "initiate_phone_call"]),
  );
  const server = await offering([...builtIn, "hand_back"].map((name) => listed(name)));
  expect(server.names().filter((name) => !/_[0-9a-f]{6}$/.test(name))).toEqual([]);
  expect(
    await use(
      server,
      server.names().find((name) => name.startsWith("list_tasks")),
    ),
  ).toBe("list_tasks {}");
});

test("an odd tool is left out and reported once, and the rest work", async () => {
  const odd = [null, { name: "bare" }, listed("list", { inputSchema: { type: "array" } })];
  const usable = [
    listed("fine", { description: null, annotations: "none", inputSchema: {} }),
    listed("fine"),
  ];
  const site = await desk([...odd, ...usable], echo);
  const server = await connect({ url: site.url });
  expect([server.names(), await use(server, "fine")]).toEqual([["fine"], "fine {}"]);
  expect(server.tool("fine").spec.parameters).toEqual({ type: "object", properties: {} });
  await site.change([...odd, listed("new")]);
  await until(() => server.tool("new"));
  expect(server.reports).toEqual([expect.stringMatching(/"bare" is left out.*"list" is left out/)]);
});

test("include and exclude choose tools, and a misspelt name is reported", async () => {
  const options = { include: ["a", "b"], exclude: ["b"], background: ["A"] };
  const server = await offering([listed("a"), listed("b"), listed("c")], options);
  expect([server.names(), server.reports]).toEqual([
    ["a"],
    [expect.stringContaining('"A" is in background')],
  ]);
});

test("an option may name a tool as the model sees it", async () => {
  const server = await offering([listed("drop"), listed("a.b"), listed("hide"), listed("other")], {
    prefix: undefined,
    include: ["desk_drop", "a.b", "hide"],
    exclude: ["desk_hide"],
    needsApproval: ["desk_drop"],
    timeoutMs: { desk_a_b_2e7336: 7 },
  });
  expect([server.names(), server.reports]).toEqual([["desk_a_b_2e7336", "desk_drop"], []]);
  expect(server.tool("desk_a_b_2e7336").timeoutMs).toBe(7);
  const { agent, news } = await start({ tools: server.tools, script: [call("desk_drop")] });
  await agent.send("Go.");
  expect(await news.next("approval")).toMatchObject({ name: "desk_drop" });
});

test.each(["exclude", "needsApproval"])(
  "a name in %s must match a tool at first, but not later",
  async (guard) => {
    const site = await desk([listed("drop")]);
    const server = await connect({ url: site.url, [guard]: ["drop"] });
    await site.change([listed("new")]);
    await until(() => server.tool("new"));
    expect(server.reports).toEqual([expect.stringContaining(`"drop" is in ${guard}`)]);
    await expect(connect({ url: site.url, [guard]: ["drop"] })).rejects.toMatchObject({
      code: "invalid_config",
      message: expect.stringContaining(`"drop" is in ${guard}`),
    });
  },
);

test("every page is read, and a cursor that comes round again ends the list", async () => {
  const pages = { first: ["c", "x"], x: ["b", "y"], y: ["a", "x"] };
  const list = (cursor = "first") => ({ tools: [listed(pages[cursor][0])], nextCursor: pages[cursor][1] });
  expect((await connect({ url: (await desk([], { list })).url })).names()).toEqual(["a", "b", "c"]);
});

test("an agent is offered the new list after list_changed, even if the first listing fails", async () => {
  const site = await desk([listed("old")]);
  const server = await connect({ url: site.url });
  const { agent, turns } = await start({ tools: server.tools, script: ["One.", "Two."] });
  await agent.ask("Hello.");
  site.intercept = ({ method, response }) =>
    method === "tools/list" && site.of(method).length === 2 && response.writeHead(500).end();
  await site.change([listed("new")]);
  await until(() => server.tool("new"));
  await agent.ask("Again.");
  expect(turns().map(({ tools }) => tools[0].name)).toEqual(["old", "new"]);
  expect(site.of("tools/list")).toHaveLength(3);
});

test("a change while the stream of notifications is broken is noticed when it is open again", async () => {
  const site = await desk([listed("old")]);
  const server = await connect({ url: site.url, clock: manualClock() });
  const stream = await until(() =>
    site.seen.find(({ verb, response }) => verb === "GET" && response.headersSent),
  );
  await site.change([listed("new")], { announce: false });
  stream.response.destroy();
  await until(() => server.tool("new"));
  expect([site.of("initialize").length, server.reports]).toEqual([1, []]);
});

test("a change that is not announced is noticed after a minute", async () => {
  const site = await desk([listed("old")]);
  const clock = manualClock();
  const server = await connect({ url: site.url, clock });
  await site.change([listed("new")], { announce: false });
  await clock.advance(60_000);
  await until(() => server.tool("new"));
});

test("a fingerprint ignores wording and order, and follows the schema and the flags", async () => {
  const fingerprint = async (schema, options) =>
    (await offering([taking(schema)], options)).tool("take").fingerprint;
  const [a, b] = [{ type: "string" }, { type: "number" }];
  const schema = { properties: { a, b }, required: ["a", "b"] };
  const base = await fingerprint(schema);
  expect(await fingerprint({ required: ["b", "a"], properties: { b, a: { description: "A.", ...a } } })).toBe(
    base,
  );
  expect(await fingerprint({ ...schema, properties: { a, b: a } })).not.toBe(base);
  expect(await fingerprint(schema, { background: true })).not.toBe(base);
});

test("the model gets the schema as it is, and the server gets the arguments as they are", async () => {
  const schema = {
    properties: {
      to: { $ref: "#/$defs/person" },
      pair: { type: "array", prefixItems: [{ type: "number" }], items: false },
      code: { type: "string", pattern: "^(a+)+$" },
      size: { type: "number", default: 3, "x-unit": "kg" },
    },
    $defs: { person: { type: "object", required: ["name"] } },
    additionalProperties: false,
  };
  const server = await offering([taking(schema)]);
  expect(server.tool("take").spec.parameters).toEqual({ type: "object", ...schema });
  const input = { to: { name: "Bob" }, pair: [1], code: "aaab" };
  expect(await use(server, "take", input)).toBe(`take ${JSON.stringify(input)}`);
  expect(await use(server, "take", { to: {}, colour: 1 })).toContain(
    'to: Instance does not have required property "name"; colour: Not allowed here',
  );
});

test("a schema that cannot be compiled leaves all but its required keys to the server", async () => {
  const server = await offering([taking({ properties: { a: { $ref: "#/nowhere" } }, required: ["a"] })]);
  expect(await use(server, "take", { a: 1 })).toBe('take {"a":1}');
  expect(await use(server, "take", {})).toContain('required property "a"');
});

test("no pattern of a server's runs here, wherever it stands, and none makes the check stricter", async () => {
  const slow = { type: "string", pattern: "^(a+)+$" };
  const properties = {
    direct: slow,
    shared: { $ref: "#/$defs/slow" },
    either: { oneOf: [slow, { type: "string", pattern: "b" }] },
    negated: { not: slow },
    keyed: { patternProperties: { [slow.pattern]: {} }, additionalProperties: false, propertyNames: slow },
    hidden: { $ref: "#/nullable" },
    odd: { type: "any" },
  };
  const server = await offering([taking({ properties, $defs: { slow }, nullable: slow })]);
  const text = `${"a".repeat(60)}b`;
  const input = { direct: text, shared: text, either: text, negated: text, keyed: { [text]: 1 }, odd: 1 };
  expect(await use(server, "take", input)).toBe(`take ${JSON.stringify(input)}`);
  expect(await use(server, "take", { hidden: text })).toContain(text);
  expect(await use(server, "take", { shared: [] })).toMatch(/Invalid arguments\. shared: /);
});
