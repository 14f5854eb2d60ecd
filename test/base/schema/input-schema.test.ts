import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import { defineTool } from "safepoint";
import * as v from "valibot";
import { expect, test } from "vitest";
import { z } from "zod";
import * as mini from "zod/mini";
import { z as z3 } from "zod/v3";
import { checkCall } from "../../../actors/tools/execute.ts";

const toolFor = (input) => defineTool({ name: "work", description: "Works.", input, run() {} });

async function check(schema, given) {
  const checked = await checkCall({ name: "work", arguments: JSON.stringify(given) }, [toolFor(schema)]);
  return checked.fault ?? checked.input;
}

const length = (text) => text.length;

test.each([
  ["zod", z.object({ to: z.object({ name: z.string().transform(length) }) })],
  ["zod/mini", mini.object({ to: mini.object({ name: mini.pipe(mini.string(), mini.transform(length)) }) })],
  ["ArkType", type({ to: { name: type("string").pipe(length) } })],
  [
    "Valibot",
    toStandardJsonSchema(v.object({ to: v.object({ name: v.pipe(v.string(), v.transform(length)) }) })),
  ],
])(
  "with %s the model reads the input's schema, the tool gets the output, and a fault has its path",
  async (_, schema) => {
    const { parameters } = toolFor(schema).spec;
    expect(parameters).toMatchObject({
      type: "object",
      properties: { to: { properties: { name: { type: "string" } } } },
    });
    expect(parameters).not.toHaveProperty("$schema");
    expect(await check(schema, { to: { name: "Bob" } })).toEqual({ to: { name: 3 } });
    expect(await check(schema, { to: { name: [] } })).toMatch(/^Invalid arguments\. to\.name: .*string/);
  },
);

const DRAFT_7 = "http://json-schema.org/draft-07/schema#";
const word = { type: "string", pattern: "^[a-z]+$" };

test.each([
  [{ $ref: "#/$defs/word" }, {}, "ab", "A", /a: String does not match pattern\.$/],
  [{ $ref: "#/$defs/word", maxLength: 2 }, {}, "ab", "abc", /too long/],
  [{ $ref: "#/$defs/word", maxLength: 2 }, { $schema: DRAFT_7 }, "abc", 1, /Expected "string"/],
  [{ $ref: "#w" }, { $defs: { word: { ...word, $anchor: "w" } } }, "ab", "A", /pattern/],
  [{ prefixItems: [word], items: false }, {}, ["a"], ["a", "b"], /a\.1: Not allowed/],
  [{ items: [word], additionalItems: false }, { $schema: DRAFT_7 }, ["a"], [1], /a\.0: /],
  [{ type: "array", minItems: 1 }, {}, [1], [], /too few/],
  [{ type: "string", format: "date" }, {}, "2026-02-28", "2026-02-30", /format "date"/],
  [{ type: "number", nullable: true }, {}, null, "x", /Expected "number", "null"/],
  [{ $ref: "#" }, { additionalProperties: false }, { a: {} }, { a: { "b/é": 1 } }, /a\.b\/é: Not allowed/],
])("a plain JSON Schema is enforced (%#)", async (a, rest, good, bad, fault) => {
  const schema = Object.freeze({ type: "object", properties: { a }, $defs: { word }, ...rest });
  expect(await check(schema, { a: good })).toEqual({ a: good });
  expect(await check(schema, { a: bad })).toMatch(fault);
});

test("a schema that is a $ref to an object is given to the model as that object", () => {
  const $defs = { node: { type: "object", properties: { next: { $ref: "#/$defs/node" } } } };
  expect(toolFor({ $ref: "#/$defs/node", $defs }).spec.parameters).toEqual({ ...$defs.node, $defs });
});

test.each([
  [v.object({}), /gives no JSON Schema\. Wrap it in toStandardJsonSchema/],
  [z3.object({}), /gives no JSON Schema\. Use zod 4/],
  [{ city: z.string() }, /not the schema of an object, such as z\.object/],
  [{ type: z.string() }, /not the schema of an object|each "type" must be/],
  [{ properties: { a: { type: "int" } } }, /each "type" must be among/],
  [{ properties: { a: { required: true } } }, /"required" must be a list/],
  [{ properties: { a: { pattern: "(" } } }, /Invalid regular expression/],
  [{ properties: { a: { $ref: "#/$defs/gone" } } }, /"#\/\$defs\/gone" is not in the schema/],
  [{ properties: { a: { $ref: "other.json" } } }, /Put what it stands for in \$defs/],
])("a schema that cannot be used is refused when the tool is defined (%#)", (schema, message) => {
  expect(() => toolFor(schema)).toThrow(message);
});

test("a zod tool has the fingerprint that stored calls have for it", () => {
  const input = z.object({
    to: z.email().describe("Who."),
    size: z.int().default(3),
    pair: z.tuple([z.string()]),
  });
  expect([toolFor(input).fingerprint, toolFor(undefined).fingerprint]).toEqual(["kC5Tbltd", "BRCZPccI"]);
});
