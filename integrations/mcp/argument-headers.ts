const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const PLAIN = /^[!-~]([\t -~]*[!-~])?$/;
const ENCODED = /^=\?base64\?.*\?=$/;

/**
 * The headers that repeat the arguments which a schema marks with `x-mcp-header`, for gateways to route by. A modern
 * server refuses a call without them. The SDK adds them only in `callTool`, which refuses a result with one odd part.
 */
export function argumentHeaders(schema: unknown, value: unknown): Record<string, string> {
  if (schema == null || value == null) return {};
  const { "x-mcp-header": name, properties } = Object(schema);
  if (typeof value === "object") {
    const nested = Object.entries(value).map(([key, each]) => argumentHeaders(properties?.[key], each));
    return Object.fromEntries(nested.flatMap(Object.entries));
  }
  return typeof name === "string" && HEADER_NAME.test(name)
    ? { [`Mcp-Param-${name}`]: encode(String(value)) }
    : {};
}

const encode = (text: string): string =>
  PLAIN.test(text) && !ENCODED.test(text) ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`;
