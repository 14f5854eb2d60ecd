// Gives each integer the type that a schema library expects in its place, so that none is rounded or refused for its form.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isLongInteger } from "../json.ts";
import { isObject, type JsonSchema, resolveRef } from "./json-schema.ts";

/** How `z.bigint()` is described. */
export const BIGINT_SCHEMA = { type: "integer", format: "int64" } as const;

const isBigInt = ({ type, format, maximum }: JsonSchema): boolean =>
  type === BIGINT_SCHEMA.type && format === BIGINT_SCHEMA.format && maximum === undefined;

const isNumber = (schema: JsonSchema): boolean =>
  !isBigInt(schema) && [schema.type].flat().some((type) => type === "number" || type === "integer");

const isString = ({ type }: JsonSchema): boolean => [type].flat().includes("string");

export function typeIntegers(
  root: JsonSchema,
  input: unknown,
): { value: unknown; issues: StandardSchemaV1.Issue[] } {
  const issues: StandardSchemaV1.Issue[] = [];

  /** `schemas` are all that may apply to the value, whichever branch of a union it takes. */
  function visit(value: unknown, schemas: unknown[], path: PropertyKey[]): unknown {
    const forms = formsOf(root, schemas);
    const inner = (each: unknown, key: string | number): unknown =>
      visit(
        each,
        forms.map((form) => schemaAt(form, key)),
        [...path, key],
      );
    if (Array.isArray(value)) return value.map(inner);
    if (isObject(value))
      return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, inner(each, key)]));

    const isLong = typeof value === "bigint" || (typeof value === "string" && isLongInteger(value));
    if (!isLong)
      return Number.isSafeInteger(value) && forms.some(isBigInt) && !forms.some(isNumber)
        ? BigInt(`${value}`)
        : value;
    if (typeof value === "string" && forms.some(isString)) return value;
    if (forms.some(isBigInt)) return BigInt(value);
    // Where only a string will do, the call is repaired, and so recorded with one.
    if (!forms.some(isNumber)) return forms.length > 0 && forms.every(isString) ? value : String(value);
    if (forms.some(isString)) return String(value);
    const number = Number(value);
    if (String(number) === String(value) && BigInt(number) === BigInt(value)) return number;
    const message = `${value} is too large for the number type of this schema, which would round it. The schema needs a string or a bigint here`;
    issues.push({ path, message });
    return value;
  }

  return { value: visit(input, [root], []), issues };
}

function formsOf(root: JsonSchema, schemas: unknown[]): JsonSchema[] {
  // A set's loop also visits what is added to it, and only once, so a cycle of references ends.
  const forms = new Set(schemas.filter(isObject));
  for (const { $ref, allOf, anyOf, oneOf } of forms) {
    const parts = [typeof $ref === "string" && resolveRef(root, $ref), allOf, anyOf, oneOf].flat();
    for (const part of parts.filter(isObject)) forms.add(part);
  }
  return [...forms];
}

function schemaAt(schema: JsonSchema, key: string | number): unknown {
  const { properties, additionalProperties, prefixItems, items } = schema;
  if (typeof key === "string")
    return Object.hasOwn(Object(properties), key) ? Object(properties)[key] : additionalProperties;
  return Array.isArray(items) ? items[key] : (Object(prefixItems)[key] ?? items);
}
