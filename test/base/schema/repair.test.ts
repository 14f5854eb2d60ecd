import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import fc from "fast-check";
import { defineTool } from "safepoint";
import * as v from "valibot";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { repairCalls } from "../../../base/schema/repair/repair.ts";
import { argumentsSchema } from "../../../integrations/mcp/arguments.ts";
import { call, start } from "../../support/harness.ts";

const toolFor = (input, options) =>
  defineTool({ name: "find", description: "", input, run() {}, ...options });

async function repair(input, text, truncated = false) {
  const reply = { text: "", calls: [{ name: "find", arguments: text }], truncated };
  return (await repairCalls(reply, [toolFor(input)])).calls[0].arguments;
}

const [number, string, strings] = [z.number(), z.string(), z.array(z.string())];
const point = z.object({ x: number, label: string.optional() });
const tree = z.object({
  size: number,
  get kids() {
    return z.array(tree).optional();
  },
});
const shape = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("id"), of: number }),
  z.object({ kind: z.literal("name"), of: string }),
]);

test.each([
  [number, '" -1.50 "', -1.5],
  [z.int(), '"1e3"', 1000],
  [z.boolean(), '"False"', false],
  [string, "5", "5"],
  [string, "1.10", "1.10"],
  [string, "12345678901234567891", "12345678901234567891"],
  [number.optional(), "null", undefined],
  [number.default(3), "null", undefined],
  [strings.optional(), '"null"', undefined],
  [number.nullable(), '"5"', 5],
  [number.nullable(), '"null"', null],
  [strings, '"red"', ["red"]],
  [strings, `"['red', 7,]"`, ["red", "7"]],
  [strings, JSON.stringify(JSON.stringify('["red"]')), ["red"]],
  [z.array(point), '{"x":"1","label":null}', [{ x: 1 }]],
  [z.array(point), JSON.stringify(['{"x":1}']), [{ x: 1 }]],
  [point.nullable(), JSON.stringify('{"X":"1"}'), { x: 1 }],
  [z.tuple([number, string]), '["1",2]', [1, "2"]],
  [z.record(string, z.boolean()), '{"A":"true"}', { A: true }],
  [z.enum(["in_progress", "done"]), '"In Progress"', "in_progress"],
  [z.enum(["1", "2"]), "2", "2"],
  [z.literal([1, 2]), '"2"', 2],
  [z.union([number, z.array(number)]), '"5"', 5],
  [z.union([number, z.literal("auto")]), '"AUTO"', "auto"],
  [z.intersection(point, z.object({ y: number })), '{"x":"1","y":"2"}', { x: 1, y: 2 }],
  [shape, '{"kind":"Name","of":7}', { kind: "name", of: "7" }],
  [tree, '{"size":"1","kids":{"size":"2","kids":null}}', { size: 1, kids: [{ size: 2 }] }],
])("a value whose meaning is plain is repaired (%#)", async (a, text, expected) => {
  expect(JSON.parse(await repair(z.object({ a }), `{"a":${text}}`))).toEqual({ a: expected });
});

test.each([
  ...["1,234", "007", "", " ", "9007199254740993", "0.12345678901234567891", "1e-400", "0x10", "5 kg"].map(
    (text) => [number.optional(), JSON.stringify(text)],
  ),
  [z.int(), '"1.5"'],
  [number.max(3), '"5"'],
  [number, "null"],
  [number, "true"],
  [z.boolean(), '"maybe"'],
  [string, '{"b":1}'],
  [strings, "[1.1,1.10]"],
  [strings, '"red, blue"'],
  [strings, '""'],
  [strings, "null"],
  [strings, JSON.stringify('["red"')],
  [z.array(z.array(number)), "[1,2]"],
  [z.array(point.partial()), '{"items":[{"x":1}]}'],
  [z.array(point.partial()), "{}"],
  [point, '{"X":1,"x":"one"}'],
  [z.record(string, string), '{"gone":null}'],
  [z.enum(["mb", "MB"]), '"Mb"'],
  [z.enum(["1"]), '"-1"'],
  [z.union([number, strings]), '"5"'],
])("a value that is ambiguous, or would lose something, stays as written (%#)", async (a, text) => {
  expect(await repair(z.object({ a }), `{"a": ${text}}`)).toBe(`{"a": ${text}}`);
});

const note = z.object({ text: string, done: z.boolean().optional() });

test.each([
  [JSON.stringify('{"text":"a"}'), { text: "a" }],
  ['```json\n{"text":"```"}\n```\n', { text: "```" }],
  [`{'text': "it's True", done: True,}`, { text: "it's True", done: true }],
  ['{"text": "a\r\n\tb\\n", // it\'s short\n"done": None}', { text: "a\r\n\tb\n" }],
  ['{"text":"a"}<|call|>', { text: "a" }],
  ['{"arguments":{"text":1}}', { text: "1" }],
  [JSON.stringify({ name: "find", parameters: '{"text":"a"}' }), { text: "a" }],
  [" ", {}],
  ["null", {}],
])("the arguments %j are read", async (text, expected) => {
  expect(JSON.parse(await repair(note, text))).toEqual(expected);
});

test.each([
  '{"text":"C:\\Users"}',
  '{"text":"a","n":007}',
  '{"text":"a","n":1,234}',
  '{"text":"a","n":NaN}',
  '{"text":"a"}{"text":"b"}',
  '{"text":"a","done":}',
  '{"arguments":{"text":"a"},"done":true}',
  '{"name":"other","arguments":{"text":"a"}}',
])("the arguments %j are not guessed at", async (text) => {
  expect(await repair(note, text)).toBe(text);
});

test("arguments are never completed, wherever they were cut", async () => {
  const whole = "```json\n{'text': 'if (a) {}', \"done\": true}";
  for (let length = 0; length < whole.length; length++) {
    const cut = whole.slice(0, length);
    expect(await repair(note.partial(), cut, length === 0)).toBe(cut);
  }
});

test("arguments that validate stay as written, and a valid key stays beside one that is repaired", async () => {
  const input = z.object({
    tags: z.preprocess((tags) => String(tags).split(" "), strings),
    size: z.coerce.number().optional(),
    count: number.optional(),
  });
  expect(await repair(input, '{"tags": "a b", "size": "5"}')).toBe('{"tags": "a b", "size": "5"}');
  expect(await repair(input, '{"tags": "a b", "count": "5"}')).toBe('{"tags":"a b","count":5}');
});

test("whatever is written, it stays as it is or becomes valid", async () => {
  const leaf = z.union([number, z.boolean(), z.array(number), point]);
  const input = z.object({ a: leaf.optional(), b: strings.nullish() });
  const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.json({ maxDepth: 1 }), fc.integer());
  await fc.assert(
    fc.asyncProperty(fc.record({ a: value, b: value }, { requiredKeys: [] }), async (given) => {
      const text = JSON.stringify(given, null, 1);
      const repaired = await repair(input, text);
      if (input.safeParse(given).success) expect(repaired).toBe(text);
      else expect(repaired === text || input.safeParse(JSON.parse(repaired)).success).toBe(true);
    }),
    { numRuns: 500 },
  );
});

test("a call that fits is not validated for the repair", async () => {
  const refine = vi.fn(() => true);
  await repair(z.object({ a: z.array(shape) }).refine(refine), '{"a":[{"kind":"name","of":"7"}]}');
  expect(refine).not.toHaveBeenCalled();
});

test("a schema whose unions multiply without end is given up on", async () => {
  const step = (n) => ({ anyOf: [{ $ref: `#/$defs/${n + 1}` }, { $ref: `#/$defs/${n + 1}` }] });
  const $defs = { ...Array.from({ length: 60 }, (_, n) => step(n)), 60: { type: "number" } };
  expect(await repair({ properties: { a: step(0) }, $defs }, '{"a":"x"}')).toBe('{"a":"x"}');
});

test.each([
  ["functions.find_all", "find_all"],
  ["functions.find_all:0", "find_all"],
  [" Find_All\n", "find_all"],
  ["findAll", "find_all"],
  ["find_all<|channel|>commentary", "find_all"],
  ["functions.Pay", "Pay"],
  ["PAY", "PAY"],
  ["find", "find"],
  ["other.find_all", "other.find_all"],
  ["find_all<arg_key>limit</arg_key>", "find_all<arg_key>limit</arg_key>"],
])("the name %j is recorded as %j", async (name, expected) => {
  const tools = ["find_all", "pay", "Pay"].map((name) => toolFor(undefined, { name }));
  const { calls } = await repairCalls({ text: "", calls: [{ name, arguments: "{}" }] }, tools);
  expect(calls[0].name).toBe(expected);
});

const SCHEMA = {
  properties: { tags: { type: "array", items: { $ref: "#/$defs/tag" } }, limit: { type: "number" } },
  $defs: { tag: { enum: ["red", "blue"] } },
};

describe.each([
  ["zod", z.object({ tags: z.array(z.enum(["red", "blue"])), limit: number.optional() })],
  ["ArkType", type({ tags: "('red' | 'blue')[]", "limit?": "number" })],
  [
    "Valibot",
    toStandardJsonSchema(
      v.object({ tags: v.array(v.picklist(["red", "blue"])), limit: v.optional(v.number()) }),
    ),
  ],
  ["JSON Schema", SCHEMA],
  ["an MCP server's schema", argumentsSchema({ type: "object", ...SCHEMA })],
])("with %s", (_, input) => {
  test("the hook, the approval, the outputs and the transcript show the call that runs", async () => {
    const [run, beforeTool] = [vi.fn(), vi.fn()];
    const { agent, news, transcript } = await start({
      tools: [toolFor(input, { run, needsApproval: true })],
      hooks: { beforeTool },
      script: [call("functions.Find", { tags: '["RED"]', limit: null }), "Done."],
    });
    const outcome = agent.ask("Go.");
    const approval = await news.next("approval");
    await agent.approve({ callId: approval.callId, approved: true });
    await outcome;
    const recorded = { name: "find", arguments: '{"tags":["red"]}' };
    expect([approval, transcript()[1].calls[0]]).toMatchObject([recorded, recorded]);
    expect(news.of("tool")[0]).toMatchObject({ name: "find", text: recorded.arguments });
    expect([beforeTool.mock.lastCall[0].input, run.mock.lastCall[0]]).toEqual(
      Array(2).fill({ tags: ["red"] }),
    );
  });
});

test("a wrapper is taken off even if the schema would ignore it, unless the schema takes any key", async () => {
  const wrapped = '{"arguments":{"limit":5}}';
  expect(await repair(z.object({ limit: number.optional() }), wrapped)).toBe('{"limit":5}');
  expect(await repair(z.looseObject({ limit: number.optional() }), wrapped)).toBe(wrapped);
});
