import { isLongInteger } from "../../json.ts";
import { MARK, parseArguments, unmark } from "../bigint-json.ts";

// JSON as models write it. JSON5 has a grammar, so unlike a repairing parser it never completes or invents a value.

export type ParseLoosely = (text: string) => unknown;

/** A string (closed or not), a comment, a constant of Python's, or an integer that may be long. */
const TOKEN =
  /"[^"\\]*(?:\\.[^"\\]*)*"?|'[^'\\]*(?:\\.[^'\\]*)*'?|\/\/[^\n]*|\/\*.*?(?:\*\/|$)|\b(?:True|False|None)\b|(?<![\w.+-])[+-]?\d{16,}(?![\w.])/gs;
const PYTHON: Record<string, string> = { True: "true", False: "false", None: "null" };

/** Kept, since under a loader such as tsx each `import()` waits for another thread, and virtual time does not. */
let json5: Promise<{ default: { parse: typeof JSON.parse } }> | undefined;

/** Loads a parser, which gives undefined for a text that it cannot read without a guess. */
export async function looseParser(): Promise<ParseLoosely> {
  json5 ??= import("json5");
  const { default: JSON5 } = await json5;
  return (text) => {
    const json = parseStrictly(text);
    if (json !== undefined) return json;
    try {
      return JSON5.parse(unwrapped(text).replace(TOKEN, toJson5), unmark);
    } catch {
      return undefined;
    }
  };
}

export function parseStrictly(text: string): unknown {
  try {
    return parseArguments(text);
  } catch {
    return undefined;
  }
}

/** Without a Markdown fence, or a chat template's closing token. */
const unwrapped = (text: string): string =>
  text
    .trim()
    .replace(/(<\|\w+\|>|<\/\w+>)$/, "")
    .trim()
    .replace(/^`+[a-z5]*|`{1,4}$/gi, "");

function toJson5(token: string): string {
  if (isLongInteger(token.replace(/^\+/, ""))) return `"${MARK}${token}"`;
  if (!/^["']/.test(token)) return PYTHON[token] ?? token;
  return token.replace(/\\.|[\n\r\u2028\u2029]/gs, (found) => {
    if (found.length === 1) return `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
    // JSON5 would drop the backslash from C:\Users or \d.
    if (!/["'\\/bfnrtu]/.test(found.charAt(1))) throw new Error("The string has an unknown escape.");
    return found;
  });
}
