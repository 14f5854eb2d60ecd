import { customSchema } from "../../base/schema/input-schema.ts";
import { isKnownType, type JsonSchema, mapSchema } from "../../base/schema/json-schema.ts";
import { validateJson } from "../../base/schema/json-validator.ts";

/**
 * The only keywords that we check; the server checks the rest. A schema's regular expressions could stall this whole
 * process, and without them a keyword such as `not` or `if` might refuse arguments that the server takes.
 */
const CHECKED = new Set(
  `$ref $id $anchor $defs definitions type enum const properties required additionalProperties items prefixItems
  additionalItems uniqueItems allOf anyOf`.split(/\s+/),
);
const BOUND = /^((min|max)(imum|Length|Items|Properties)|exclusiveM(in|ax)imum)$/;

/** Refuses arguments that are sure to be wrong, and passes the rest on unchanged. */
export function argumentsSchema(schema: JsonSchema) {
  // Draft 7 ignores what stands beside a `$ref`, and so refuses the least.
  const lenient = { ...mapSchema(schema, loosen), $schema: "http://json-schema.org/draft-07/schema#" };
  const requiredKeys = { type: "object", required: schema.required };
  return customSchema(schema, (value) => {
    const input = value as Record<string, unknown>;
    // A schema that the validator cannot follow may still be one that the model and the server understand.
    return validateJson(lenient, input).catch(() => validateJson(requiredKeys, input));
  });
}

function loosen({ oneOf, ...schema }: JsonSchema): JsonSchema {
  const isChecked = ([keyword, value]: [string, unknown]): boolean => {
    if (keyword === "type") return isKnownType(value);
    if (keyword === "nullable") return value === true;
    if (keyword === "additionalProperties") return !schema.patternProperties;
    return BOUND.test(keyword) ? typeof value === "number" : CHECKED.has(keyword);
  };
  // Branches that differ only in a pattern would now both match.
  return { anyOf: oneOf, ...Object.fromEntries(Object.entries(schema).filter(isChecked)) };
}
