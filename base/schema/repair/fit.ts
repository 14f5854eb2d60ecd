// Gives a value the types that its JSON Schema asks for. Bounds, patterns and formats are left to the validator.

import { isDeepStrictEqual } from "node:util";
import { isObject, type JsonSchema, resolveRef } from "../json-schema.ts";
import type { ParseLoosely } from "./loose-json.ts";
import { spellingsIn, toNumber } from "./numbers.ts";
import { spelledBy } from "./spelling.ts";

/** Unions within unions take exponential time, and an MCP server chooses its own schemas. */
const MOST_STEPS = 200_000;

/** A value is under a key, is one of an array's items, or is on trial as the only item of an array that is missing. */
type Place = "key" | "item" | "lone";

/** In every method, undefined means that the value has no fit, or more than one. A value that fits is returned itself. */
export class Fitter {
  readonly #root: JsonSchema;
  readonly #json: string;
  readonly #parse: ParseLoosely;
  #spellings: Map<number, string | undefined> | undefined;
  #steps = 0;

  /** `json` is the text that the values came from. `parse` reads the strings that stand for arrays and objects. */
  constructor(root: JsonSchema, { json, parse }: { json: string; parse: ParseLoosely }) {
    this.#root = root;
    this.#json = json;
    this.#parse = parse;
  }

  /** It throws on a schema that takes too many steps. */
  fit(value: unknown, schema: unknown = this.#root, place: Place = "key"): unknown {
    if (++this.#steps > MOST_STEPS) throw new RangeError("The schema takes too long to follow.");
    if (value === undefined || schema === false) return undefined;
    if (!isObject(schema) || (value === null && schema.nullable === true)) return value;
    const { $ref, allOf, anyOf, oneOf } = schema;
    let result = this.#fitOwnKeywords(value, schema, place);
    if (typeof $ref === "string") result = this.fit(result, resolveRef(this.#root, $ref) ?? true, place);
    for (const part of listIn(allOf)) result = this.fit(result, part, place);
    for (const branches of [anyOf, oneOf]) {
      if (Array.isArray(branches)) result = choose(result, branches, (each) => this.fit(result, each, place));
    }
    return result;
  }

  #fitOwnKeywords(value: unknown, schema: JsonSchema, place: Place): unknown {
    const members = "const" in schema ? [schema.const] : schema.enum;
    if (Array.isArray(members)) return this.#toMember(value, members);
    const { type } = schema;
    if (Array.isArray(type))
      return choose(value, type, (each) => this.#toType(value, { ...schema, type: each }, place));
    if (type !== undefined) return this.#toType(value, schema, place);
    if (Array.isArray(value)) return this.#toArray(value, schema, place);
    return isObject(value) ? this.#toObject(value, schema, place) : value;
  }

  #toType(value: unknown, schema: JsonSchema, place: Place): unknown {
    const isText = typeof value === "string";
    switch (schema.type) {
      case "string":
        return isText ? value : this.#spell(value);
      case "number":
      case "integer": {
        const number = isText ? toNumber(value) : value;
        if (typeof number === "bigint") return number;
        return typeof number === "number" && (schema.type === "number" || Number.isInteger(number))
          ? number
          : undefined;
      }
      case "boolean":
        return isText ? spelledBy(value, [true, false]) : typeof value === "boolean" ? value : undefined;
      case "null":
        return isNull(value) ? null : undefined;
      case "array":
        return this.#toArray(value, schema, place);
      case "object":
        return this.#toObject(this.#decode(value), schema, place);
      default:
        return value;
    }
  }

  #toMember(value: unknown, members: readonly unknown[]): unknown {
    if (members.includes(value)) return value;
    if (typeof value === "object")
      return members.some((each) => isDeepStrictEqual(each, value)) ? value : undefined;
    const text = typeof value === "number" ? this.#spell(value) : String(value);
    const scalars = members.filter((each) => each === null || typeof each !== "object");
    return text === undefined ? undefined : spelledBy(text, scalars);
  }

  #toArray(value: unknown, schema: JsonSchema, place: Place): unknown {
    const { prefixItems, items = true, additionalItems = true } = schema;
    const [first, rest] = Array.isArray(items) ? [items, additionalItems] : [listIn(prefixItems), items];
    const list = this.#decode(value);
    if (Array.isArray(list)) {
      const fitted = list.map((item, index) => this.fit(item, first[index] ?? rest, "item"));
      if (fitted.includes(undefined)) return undefined;
      return fitted.every((item, index) => item === list[index]) ? list : fitted;
    }
    // In an array of arrays, [1, 2] may be one row or two.
    if (place !== "key" || first.length > 0 || isNull(value)) return undefined;
    const item = this.fit(value, rest, "lone");
    return item === undefined || (typeof item === "string" && MAY_BE_A_LIST.test(item)) ? undefined : [item];
  }

  #toObject(value: unknown, schema: JsonSchema, place: Place): unknown {
    if (!isObject(value)) return undefined;
    const properties = isObject(schema.properties) ? schema.properties : {};
    const required = listIn(schema.required);
    const others = schema.patternProperties ? true : schema.additionalProperties;
    // Otherwise any object, such as { items: [...] }, would pass for one whose keys are all optional.
    const isClosed = others === false || (place === "lone" && !others && isObject(schema.properties));
    const entries = new Map<string, unknown>();
    let changed = false;
    for (const [written, given] of Object.entries(value)) {
      const key = others || Object.hasOwn(properties, written) ? written : keyFor(written, value, properties);
      const isDeclared = Object.hasOwn(properties, key);
      const fitted = this.fit(given, isDeclared ? properties[key] : !isClosed && (others ?? true));
      const meansAbsent = isDeclared && isNull(given) && !required.includes(key);
      if (entries.has(key) || (fitted === undefined && !meansAbsent)) return undefined;
      if (fitted !== undefined) entries.set(key, fitted);
      changed ||= key !== written || fitted !== given;
    }
    if (!required.every((key) => entries.has(String(key))) || (place === "lone" && entries.size === 0))
      return undefined;
    return changed ? Object.fromEntries(entries) : value;
  }

  #decode(value: unknown): unknown {
    return typeof value === "string" ? this.#decode(this.#parse(value)) : value;
  }

  #spell(value: unknown): string | undefined {
    if (typeof value === "bigint") return String(value);
    if (typeof value !== "number") return undefined;
    this.#spellings ??= spellingsIn(this.#json);
    return this.#spellings.get(value);
  }
}

/** Blank, a list that did not parse, or perhaps several values. */
const MAY_BE_A_LIST = /^\s*($|[["'`])|[,;\n]/;

const listIn = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : []);

const isNull = (value: unknown): boolean => value === null || value === "null";

/** The declared key that `written` spells, unless the object has that one too. */
function keyFor(written: string, value: object, properties: object): string {
  const key = spelledBy(written, Object.keys(properties));
  return key === undefined || Object.hasOwn(value, key) ? written : key;
}

/** The value itself if some branch takes it so, or else the one fit that the branches agree on. */
function choose(value: unknown, branches: readonly unknown[], fit: (branch: unknown) => unknown): unknown {
  const fits: unknown[] = [];
  for (const branch of branches) {
    const fitted = fit(branch);
    if (fitted === value) return value;
    if (fitted !== undefined) fits.push(fitted);
  }
  // 5 and [5] say the same.
  const plain = fits.filter((each) => !fits.some((other) => isDeepStrictEqual(each, [other])));
  return plain.every((each) => isDeepStrictEqual(each, plain[0])) ? plain[0] : undefined;
}
