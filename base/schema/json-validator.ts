import type { OutputUnit, SchemaDraft, Validator } from "@cfworker/json-schema";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { mapBigInts } from "./bigint-json.ts";
import { type JsonSchema, mapSchema } from "./json-schema.ts";

const validators = new WeakMap<object, Promise<Validator>>();

/** Checks a value against a plain JSON Schema. It fills in no defaults, and fetches nothing. A BigInt counts as an integer. */
export async function validateJson<Value>(
  schema: object,
  value: Value,
): Promise<StandardSchemaV1.Result<Value>> {
  const validator = validators.get(schema) ?? validatorOf(schema);
  validators.set(schema, validator);
  const { valid, errors } = (await validator).validate(mapBigInts(value, Number));
  return valid ? { value } : { issues: errors.filter(({ keyword }) => !SUMMARY.test(keyword)).map(toIssue) };
}

async function validatorOf(schema: object): Promise<Validator> {
  const { Validator } = await import("@cfworker/json-schema");
  // The validator writes to the schema that it is given.
  const copy: JsonSchema = JSON.parse(JSON.stringify(schema));
  return new Validator(mapSchema(copy, adapt), draftOf(copy), false);
}

function draftOf({ $schema }: JsonSchema): SchemaDraft {
  if (/draft-04/.test(String($schema))) return "4";
  return /draft-0[67]/.test(String($schema)) ? "7" : "2020-12";
}

function adapt(schema: JsonSchema): JsonSchema {
  // OpenAPI's way to allow null.
  if (schema.nullable === true && schema.type) schema.type = [schema.type, "null"].flat();
  // It is in no draft, and the validator's expression for it can take exponential time.
  if (schema.format === "url") schema.format = "uri";
  return schema;
}

/** These only say that a part has errors, which follow them. */
const SUMMARY =
  /^(\$ref|allOf|if|properties|items|(pattern|prefix|additional|unevaluated)(Properties|Items))$/;

function toIssue({ instanceLocation, keyword, error }: OutputUnit): StandardSchemaV1.Issue {
  const steps = instanceLocation.split("/").slice(1);
  return {
    path: steps.map((step) => decodeURI(step).replaceAll("~1", "/").replaceAll("~0", "~")),
    message: keyword === "false" ? "Not allowed here" : error.replace(/\.$/, ""),
  };
}
