// Servers put null, nothing or another type in almost any field. A schema would cost too much on
// each chunk, so fields are read through these, which take anything else as absent.

import type { Json } from "../../base/json.ts";
import { parseJson } from "../../base/json.ts";

export type JsonObject = { readonly [key: string]: Json | undefined };

export function asObject(value: unknown): JsonObject | undefined {
  return typeof value === "object" && value && !Array.isArray(value) ? (value as JsonObject) : undefined;
}

export function asNumber(value: unknown): number | undefined {
  return typeof value === "number" ? value : undefined;
}

export function asText(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function parseObject(text: string): JsonObject | undefined {
  try {
    return asObject(parseJson(text));
  } catch {
    return undefined;
  }
}
