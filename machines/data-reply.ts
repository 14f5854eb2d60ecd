// A reply that a program reads: a sub-agent's report, or the answer to an event with an `output` schema.

import { messageOf } from "../base/error.ts";
import { type Json, parseJson } from "../base/json.ts";
import { type InputSchema, jsonSchemaOf, validate } from "../base/schema/input-schema.ts";
import { quote } from "../base/text.ts";
import { explain } from "../base/validation.ts";
import type { Outcome } from "./output.ts";

/** How often the model is asked to correct a reply that does not match its schema. */
export const CORRECTIONS = 2;

export type Reading = { content: Json } | { problem: string };

/** What a reply gives the events of its turn, if any of them wants data. */
export interface DataReply {
  /** The events that it settles with data, or with the reason that it gave none. */
  ended?: { ids: string[]; reading: Reading };
  /** The events that want no data, and that it answers. */
  answered: string[];
  /** What the model is asked next, and about which events. */
  next?: { ids: string[]; text: string };
}

const onlyJson = (schema: object): string =>
  `must be JSON that matches this schema, with no other text: ${quote(schema as Json)}`;

export const renderReport = (schema: object): string =>
  `Your last reply is your report, and a program reads it. It ${onlyJson(schema)}`;

export const renderFormat = (schema: object): string =>
  `[Reply Format] A program reads your answer to this, and no other format holds for it. Call tools first if you need to. Your last reply ${onlyJson(schema)}`;

export const renderInvalidReport = (problem: string): string =>
  `Your report is not valid. ${problem}\nReply with the mended JSON, and nothing else.`;

export const renderNextAnswer = (request: string, schema: object): string =>
  `Each request for JSON needs a reply of its own. Now answer only this one: ${quote(request)}\nYour reply ${onlyJson(schema)}`;

export const ANSWER_THE_REST =
  "That JSON went to the program that asked for it. Now answer the other messages, in plain words.";

/** Models like to put JSON in a Markdown fence, with words around it. */
const unfenced = (text: string): string =>
  (/^\s*[[{"]/.test(text) ? undefined : /```(?:json\w*)?([\s\S]*)```/i.exec(text)?.[1]) ?? text;

/** The value that the schema makes of a reply, or what is wrong with the reply. */
export async function parseReply(
  text: string,
  schema: InputSchema,
): Promise<{ value: unknown } | { problem: string }> {
  try {
    const parsed = await validate(schema, parseJson(unfenced(text)), jsonSchemaOf(schema));
    return parsed.issues ? { problem: explain(parsed) } : { value: parsed.value };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

export const mismatch = (problem: string): Outcome => ({
  status: "failed",
  text: `The reply did not match the output schema. ${problem}`,
});

/** The agent knows only the JSON Schema, so refinements and transforms run where the caller is. */
export async function checkOutcome({ status, text }: Outcome, schema: InputSchema): Promise<Outcome> {
  const parsed = await parseReply(text, schema);
  return "problem" in parsed ? mismatch(parsed.problem) : { status, text, data: parsed.value as Json };
}
