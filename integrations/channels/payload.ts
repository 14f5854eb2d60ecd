import { parseJson } from "../../base/json.ts";

/** The value that the text spells, or `undefined` if it is not JSON. */
export function jsonIn(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** An event cannot be empty, so a message with no payload gets a placeholder as its content. */
export const orEmpty = (content: unknown): unknown =>
  content === null || (typeof content === "string" && content.trim() === "") ? {} : content;
