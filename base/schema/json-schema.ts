// How to find one's way in a JSON Schema of any draft.

export type JsonSchema = Record<string, unknown>;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Keywords whose value is a schema, or a list of them. */
const HOLD_SCHEMAS = new Set(
  `items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties
  propertyNames allOf anyOf oneOf not if then else`.split(/\s+/),
);
/** Keywords whose value maps names to schemas. */
const NAME_SCHEMAS = new Set(
  "properties patternProperties dependentSchemas dependencies $defs definitions".split(" "),
);

/** A copy in which `change` has been applied to each subschema, innermost first, and to the schema itself. */
export function mapSchema(schema: JsonSchema, change: (each: JsonSchema) => JsonSchema): JsonSchema {
  const visit = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(visit) : isObject(value) ? mapSchema(value, change) : value;
  const entries = Object.entries(schema).map(([keyword, value]) => {
    if (HOLD_SCHEMAS.has(keyword)) return [keyword, visit(value)];
    if (!NAME_SCHEMAS.has(keyword)) return [keyword, value];
    return [
      keyword,
      Object.fromEntries(Object.entries(value ?? {}).map(([name, each]) => [name, visit(each)])),
    ];
  });
  return change(Object.fromEntries(entries));
}

/** What a `$ref` that is a JSON Pointer into `root` stands for. Undefined for any other. */
export function resolveRef(root: JsonSchema, ref: string): unknown {
  const [start, ...steps] = ref.split("/");
  if (start !== "#") return undefined;
  return steps
    .map((step) => decodeURIComponent(step).replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce<unknown>((at, key) => (Object.hasOwn(Object(at), key) ? Object(at)[key] : undefined), root);
}

const TYPES: readonly unknown[] = ["object", "array", "string", "number", "integer", "boolean", "null"];

export const isKnownType = (type: unknown): boolean => [type].flat().every((each) => TYPES.includes(each));

/** A copy of a hand-written schema. It throws on a mistake that would otherwise show only when a call is refused. */
export function checkSchema(given: object): JsonSchema {
  const root: JsonSchema = JSON.parse(JSON.stringify(given));
  const refs: string[] = [];
  const names: unknown[] = [];
  mapSchema(root, (each) => {
    const { type, required, pattern, patternProperties, $ref, $id, $anchor } = each;
    if (type !== undefined && !isKnownType(type))
      throw new Error(`each "type" must be among ${TYPES.join(", ")}`);
    if (required !== undefined && !Array.isArray(required))
      throw new Error('"required" must be a list of keys');
    if ("$dynamicRef" in each) throw new Error("$dynamicRef is not supported. Use $ref");
    for (const source of [pattern ?? "", ...Object.keys(patternProperties ?? {})])
      new RegExp(String(source), "u");
    if (typeof $ref === "string") refs.push($ref);
    if ($id) names.push($id);
    if ($anchor) names.push(`#${$anchor}`);
    return each;
  });
  // A schema that names its parts may refer to them by URI, which only the validator resolves.
  const isLost = (ref: string): boolean =>
    resolveRef(root, ref) === undefined && names.length <= (ref.startsWith("#") && root.$id ? 1 : 0);
  const lost = refs.find(isLost);
  if (lost) throw new Error(`the $ref "${lost}" is not in the schema. Put what it stands for in $defs`);
  return root;
}
