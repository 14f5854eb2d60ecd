import { z } from "zod";
import { zodToJsonSchema } from "zod-to-json-schema";
import { messageOf } from "../../base/error.ts";
import { customSchema, type InputSchema, type Verdict, validate } from "../../base/schema/input-schema.ts";
import type { JsonSchema } from "../../base/schema/json-schema.ts";

/** What the AI SDK's `jsonSchema()` and `zodSchema()` return. */
interface SdkSchema {
  jsonSchema: JsonSchema;
  validate?(value: unknown): PromiseLike<Validation> | Validation;
}
type Validation = { success: true; value: unknown } | { success: false; error: unknown };

const isSdkSchema = (schema: object): schema is SdkSchema => Symbol.for("vercel.ai.schema") in schema;

const isZod3 = (schema: object): schema is Parameters<typeof zodToJsonSchema>[0] =>
  "_def" in schema && "safeParse" in schema && !("_zod" in schema);

/** Any `inputSchema` of an AI SDK tool, as one that `defineTool` takes. */
export function toInputSchema(given: object | undefined): InputSchema {
  // An ArkType schema is a function too.
  const schema: object | undefined = typeof given === "function" && !("~standard" in given) ? given() : given;
  if (!schema) return z.object({});
  if (isZod3(schema)) {
    const parameters = zodToJsonSchema(schema, { $refStrategy: "root", pipeStrategy: "input" });
    return customSchema(parameters, (value) => validate(schema, value, parameters));
  }
  if (!isSdkSchema(schema)) return schema;
  const { jsonSchema, validate: check } = schema;
  if (typeof jsonSchema.then === "function")
    throw new Error("its JSON Schema is a promise. Await it, and pass the result to jsonSchema()");
  return check ? customSchema(jsonSchema, async (value) => toVerdict(await check(value))) : jsonSchema;
}

function toVerdict(result: Validation): Verdict {
  if (result.success) return { value: result.value };
  const { issues } = Object(result.error);
  return { issues: Array.isArray(issues) ? issues : [{ message: messageOf(result.error) }] };
}
