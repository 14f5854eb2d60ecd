import type { Json } from "../../base/json.ts";
import { asObject, asText } from "../shared/json.ts";

export type Detail = Record<string, Json>;

/** The field that holds the words of each type of detail that is streamed in pieces. */
const WORDS: Record<string, string> = { "reasoning.text": "text", "reasoning.summary": "summary" };

/**
 * Adds a delta's `reasoning_details` (OpenRouter's) to those so far, and returns its readable words. The pieces of a
 * block are joined, because its signature comes last and holds for the whole.
 */
export function addDetails(details: Detail[], delta: Json | undefined): string {
  let words = "";
  for (const each of Array.isArray(delta) ? delta : []) {
    const piece = asObject(each) as Detail | undefined;
    if (!piece) continue;
    const field = WORDS[asText(piece.type)];
    const last = details.at(-1);
    if (field) words += asText(piece[field]);
    if (
      field &&
      last &&
      last.type === piece.type &&
      last.index === piece.index &&
      !(last.signature && piece[field])
    ) {
      const given = Object.entries(piece).filter(([, value]) => value !== null && value !== "");
      Object.assign(last, Object.fromEntries(given), { [field]: asText(last[field]) + asText(piece[field]) });
    } else details.push({ ...piece });
  }
  return words;
}
