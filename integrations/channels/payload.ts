import { attempt } from "../../base/error.ts";
import { parseJson } from "../../base/json.ts";

/** The value that the text spells, or `undefined` if it is not JSON. */
export const jsonIn = (text: string): unknown => attempt(() => parseJson(text));

/** An event cannot be empty, so a message with no payload gets a placeholder as its content. */
export const orEmpty = (content: unknown): unknown =>
  content === null || (typeof content === "string" && content.trim() === "") ? {} : content;
