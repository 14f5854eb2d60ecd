// Which events a reply answers, when some want data. Those with a schema of their own get one reply each, and the
// others share one. The queue keeps them in separate turns, so only an interrupt or a safe point mixes them.

import { type InputSchema, jsonSchemaOf } from "../base/schema/input-schema.ts";
import { clip } from "../base/text.ts";
import { isInTurn, type Open } from "./context.ts";
import {
  ANSWER_THE_REST,
  CORRECTIONS,
  type DataReply,
  type Reading,
  renderInvalidReport,
  renderNextAnswer,
} from "./data-reply.ts";
import { textOf } from "./event.ts";
import { type Conversation, openEvents } from "./open-events.ts";

/** Enough of a request for the model to tell it from the others. */
const REQUEST_CHARS = 500;

interface Options {
  /** The schema for the events that have none of their own. */
  output: InputSchema | undefined;
  read(schema: InputSchema): Promise<Reading>;
}

/** The events that one reply can answer. */
interface Group {
  events: Open[];
  schema: InputSchema | undefined;
}

const idsOf = ({ events }: Group): string[] => events.map(({ id }) => id);

/** Returns nothing if no event of the turn wants data. */
export async function judgeReply(
  agent: Conversation,
  { output, read }: Options,
): Promise<DataReply | undefined> {
  const context = agent.context();
  if (!output && !context.open.some((open) => open.output)) return undefined;
  const due = context.open.filter((open) => isInTurn(open, context));
  const others: Group = { events: due.filter((open) => !open.output), schema: output };
  const groups = due.flatMap((open): Group[] =>
    open.output ? [{ events: [open], schema: open.output }] : [],
  );
  if (output && others.events.length > 0) groups.push(others);
  const plain = output ? [] : idsOf(others);
  const [first, second] = groups;
  if (!first?.schema) return undefined;

  const askFor = (group: Group): DataReply["next"] => {
    const request = openEvents(agent).find(({ id }) => id === group.events[0]?.id);
    const gist = clip(textOf(request?.content ?? "the oldest that has no answer"), REQUEST_CHARS);
    return { ids: idsOf(group), text: renderNextAnswer(gist, jsonSchemaOf(group.schema ?? {})) };
  };
  const reminders = first.events[0]?.reminders ?? 0;
  // Nothing says which of several requests this reply is for.
  if (second && reminders === 0) return { answered: [], next: askFor(first) };

  const reading = await read(first.schema);
  const isValid = "content" in reading;
  // A reply that is not the data is taken to be in words, for those who want words.
  const answered = isValid ? [] : plain;
  if (!isValid && reminders < CORRECTIONS)
    return { answered, next: { ids: idsOf(first), text: renderInvalidReport(reading.problem) } };
  const rest = isValid && plain.length > 0 ? { ids: [], text: ANSWER_THE_REST } : undefined;
  return { ended: { ids: idsOf(first), reading }, answered, next: second ? askFor(second) : rest };
}
