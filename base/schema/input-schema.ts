// The two things that a tool needs of its schema, whichever library made it: a JSON Schema, and a verdict.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { z } from "zod";
import { messageOf, SafepointError } from "../error.ts";
import { BIGINT_SCHEMA, typeIntegers } from "./integers.ts";
import { checkSchema, type JsonSchema, resolveRef } from "./json-schema.ts";
import { validateJson } from "./json-validator.ts";

export type StandardSchema = StandardSchemaV1;

/** A Standard Schema, or else a plain JSON Schema. */
export type InputSchema = StandardSchemaV1 | object;

/** What a tool's `run` gets. A plain JSON Schema has no type to infer. */
export type InputOf<Schema extends InputSchema> = Schema extends StandardSchemaV1
  ? StandardSchemaV1.InferOutput<Schema>
  : Record<string, unknown>;

export type Verdict = StandardSchemaV1.Result<unknown>;

const isStandard = (schema: InputSchema): schema is StandardSchemaV1 => "~standard" in schema;

/** zod/mini and early releases of zod 4 give no JSON Schema through the standard, so zod is asked directly. */
const isZod4 = (schema: InputSchema): schema is z.core.$ZodType => "_zod" in schema;

/** A `customSchema` is none: like a plain JSON Schema, it gets a long integer as a BigInt. */
const isFromLibrary = (schema: InputSchema): boolean =>
  isZod4(schema) ||
  (isStandard(schema) && "jsonSchema" in schema["~standard"] && schema["~standard"].vendor !== "safepoint");

/** Pairs the JSON Schema that the model reads with a check of one's own. */
export function customSchema<Output>(
  parameters: JsonSchema,
  validate: StandardSchemaV1.Props<unknown, Output>["validate"],
): StandardSchemaV1<unknown, Output> & StandardJSONSchemaV1<unknown, Output> {
  const jsonSchema = { input: () => parameters, output: () => parameters };
  return { "~standard": { version: 1, vendor: "safepoint", validate, jsonSchema } };
}

/** `parameters` is for a schema that cannot describe itself. It rejects with whatever the schema's own code throws. */
export async function validate(
  schema: InputSchema,
  given: unknown,
  parameters = isFromLibrary(schema) ? jsonSchemaOf(schema) : undefined,
): Promise<Verdict> {
  const { value, issues } = parameters ? typeIntegers(parameters, given) : { value: given, issues: [] };
  if (issues.length > 0) return { issues };
  if (isZod4(schema)) {
    // Through the standard, zod would run an async refinement twice.
    const parsed = await z.safeParseAsync(schema, value);
    return parsed.success ? { value: parsed.data } : { issues: parsed.error.issues };
  }
  return isStandard(schema) ? schema["~standard"].validate(value) : validateJson(schema, value);
}

/** The JSON Schema that the model reads. */
export function parametersOf(subject: string, schema: InputSchema): JsonSchema {
  try {
    const { $schema: _, ...parameters } = withObjectAtRoot(describe(schema));
    if (parameters.type === "object") return parameters;
    throw new Error('it is not the schema of an object, such as z.object({}) or { type: "object" }');
  } catch (cause) {
    const problem = `The input of ${subject} cannot be described to a model: ${messageOf(cause)}.`;
    throw new SafepointError("invalid_config", problem, { cause });
  }
}

const REMEDIES: Record<string, string> = {
  zod: "Use zod 4",
  valibot: 'Wrap it in toStandardJsonSchema() from "@valibot/to-json-schema"',
};

const described = new WeakMap<InputSchema, JsonSchema>();

export function jsonSchemaOf(schema: InputSchema): JsonSchema {
  const known = described.get(schema) ?? describe(schema);
  described.set(schema, known);
  return known;
}

function describe(schema: InputSchema): JsonSchema {
  if (isZod4(schema)) {
    return z.toJSONSchema(schema, {
      io: "input",
      unrepresentable: ({ zodSchema }) =>
        zodSchema._zod.def.type === "bigint" ? { ...BIGINT_SCHEMA } : "throw",
    });
  }
  if (!isStandard(schema)) return checkSchema(schema);
  const { vendor, jsonSchema }: StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props> =
    schema["~standard"];
  if (!jsonSchema) {
    const remedy = REMEDIES[vendor] ?? "Use a release or an adapter that implements Standard JSON Schema";
    throw new Error(`this ${vendor} schema gives no JSON Schema. ${remedy}, or pass a plain JSON Schema`);
  }
  try {
    return jsonSchema.input({ target: "draft-2020-12" });
  } catch {
    // A library need not support both.
    return jsonSchema.input({ target: "draft-07" });
  }
}

/** Model servers want `type: "object"` at the top, where generators may put a `$ref` and people may leave it out. */
function withObjectAtRoot(schema: JsonSchema): JsonSchema {
  if (schema.type !== undefined) return schema;
  const { $ref, ...rest } = schema;
  if (typeof $ref === "string") return { ...Object(resolveRef(schema, $ref)), ...rest };
  return schema.properties ? { type: "object", ...schema } : schema;
}
