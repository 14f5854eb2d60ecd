import type { ToolSpec } from "../../actors/index.ts";
import type { Json } from "../../base/json.ts";
import { byIdentity } from "./by-identity.ts";
import { asObject, asText, type JsonObject } from "./json.ts";

const CHOICES = ["anyOf", "oneOf", "allOf"];
const REFUSED_AT_TOP = [...CHOICES, "not", "enum", "const"];
/** The keywords that hold a schema or a list of them, and those that hold schemas by name. */
const SUBSCHEMAS = [...CHOICES, "not", "items", "prefixItems", "additionalProperties"];
const BY_NAME = ["properties", "patternProperties", "$defs", "definitions"];

/**
 * A tool's schema without the legal forms for which OpenAI or Anthropic refuse a whole request. It allows no less
 * than the tool's own, against which each call is still checked.
 */
export const legalSchema = byIdentity(({ parameters }: ToolSpec): JsonObject => {
  const schema = withItems(parameters as Json) as JsonObject;
  const branches = CHOICES.flatMap((keyword) => listOf(schema[keyword])).map(asObject);
  const properties = { ...mergedProperties(branches), ...asObject(schema.properties) } as Json;
  const rules = REFUSED_AT_TOP.filter((keyword) => keyword in schema);
  if (rules.length === 0) return { ...schema, properties };
  const entries = Object.entries(schema);
  const moved = JSON.stringify(Object.fromEntries(entries.filter(([key]) => rules.includes(key))));
  return {
    ...Object.fromEntries(entries.filter(([key]) => !rules.includes(key))),
    properties,
    description: `${asText(schema.description)} The arguments must also match: ${moved}`.trim(),
  };
});

const listOf = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

/** A property that differs between the branches may have any of its forms. */
function mergedProperties(branches: readonly (JsonObject | undefined)[]): Record<string, Json> {
  const forms = new Map<string, Map<string, Json>>();
  for (const [name, form = {}] of branches.flatMap((branch) =>
    Object.entries(asObject(branch?.properties) ?? {}),
  ))
    forms.set(name, (forms.get(name) ?? new Map()).set(JSON.stringify(form), form));
  return Object.fromEntries(
    [...forms].map(([name, distinct]) => {
      const anyOf = [...distinct.values()];
      return [name, anyOf.length > 1 ? { anyOf } : (anyOf[0] as Json)];
    }),
  );
}

/** Gives each array one schema for its items. */
function withItems(value: Json): Json {
  if (Array.isArray(value)) return value.map(withItems);
  if (!asObject(value)) return value;
  const schema = { ...(value as Record<string, Json>) };
  for (const [keyword, inner] of Object.entries(schema)) {
    if (SUBSCHEMAS.includes(keyword)) schema[keyword] = withItems(inner);
    else if (BY_NAME.includes(keyword) && asObject(inner))
      schema[keyword] = Object.fromEntries(
        Object.entries(inner as object).map(([name, each]) => [name, withItems(each)]),
      );
  }
  if (![schema.type].flat().includes("array") || asObject(schema.items)) return schema;
  // Draft 7 writes a tuple as a list of items.
  return { ...schema, ...(Array.isArray(schema.items) && { prefixItems: schema.items }), items: {} };
}
