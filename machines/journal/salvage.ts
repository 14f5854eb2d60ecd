// An agent whose journal cannot be read still runs, so that it can say so, and be reset or deleted.

import { z } from "zod";
import { attempt, messageOf } from "../../base/error.ts";
import { laterFormatOf, NEWEST_FORMAT } from "../../base/format.ts";
import { isForeground, newContext, type StoredContext, storedContextSchema } from "../context.ts";
import { applyPatches, type Patch, patchSchema } from "../patch.ts";
import type { JournalEntry } from "./commit.ts";
import { type Commit, commitSchema } from "./commit.ts";
import { type RestoredState, replay, replayJournal } from "./replay.ts";
import { reservationIn } from "./transfer.ts";

/** Why a journal must wait for a newer worker, or for the rest of an import, if it must. */
export function whyItMustWait(journal: readonly JournalEntry[]): string | undefined {
  if (reservationIn(journal))
    return "The agent's import has not ended. If it was cut off, run it again, or delete() the agent.";
  const [format] = journal.flatMap(({ data }) => laterFormatOf(data) ?? []);
  return format === undefined
    ? undefined
    : `Its journal has format ${format}, and this release reads format ${NEWEST_FORMAT}. Upgrade Safepoint.`;
}

/** The agent as its journal has it, or else with `damage`, no conversation, and all else that can be read. */
export function replayOrSalvage(journal: readonly JournalEntry[], rememberedIds: number): RestoredState {
  try {
    return replayJournal(journal, rememberedIds);
  } catch (error) {
    const commits = journal.map(
      ({ data }): Partial<Commit> =>
        readableFields(commitSchema.omit({ entries: true, context: true }), data),
    );
    const patches = journal.map(({ data }) => readablePatch(Object(data).context));
    const damage =
      whyItMustWait(journal) ??
      `The agent's journal cannot be read. ${messageOf(error)} Or call reset() to go on without the conversation, or delete().`;
    return {
      ...replay(commits, rememberedIds),
      state: "idle",
      context: withoutTurn({
        ...newContext(),
        ...readableFields(storedContextSchema, applyPatches(newContext(), patches)),
      }),
      cursor: journal.reduce((last, { cursor }) => Math.max(last, cursor), 0),
      seq: commits.reduce((last, { seq = 0 }) => Math.max(last, seq), 0),
      damage,
    };
  }
}

/** Work that runs elsewhere stays on record, so that a halt can reach it. */
const withoutTurn = (context: StoredContext): StoredContext => ({
  ...context,
  created: true,
  turning: false,
  steps: 0,
  stop: null,
  ahead: [],
  calls: context.calls.filter((call) => call.remote && !isForeground(call)),
  queue: context.queue.map(({ id, event, note }) => ({ id, event, note, stage: "queued" })),
});

const read = (schema: z.core.$ZodType, value: unknown): unknown => attempt(() => z.parse(schema, value));

/** Each field that its schema accepts, and of a list, each item. */
function readableFields<Schema extends z.ZodObject>(
  schema: Schema,
  record: unknown,
): Partial<z.output<Schema>> {
  const fields = Object.entries(schema.shape).map(([name, field]) => {
    const value: unknown = Object(record)[name];
    const items = Array.isArray(value) ? value.filter((item) => read(field, [item])) : value;
    return [name, read(field, items)];
  });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

function readablePatch(patch: unknown): Patch {
  const changes = Object.entries(newContext()).flatMap(([name, empty]) => {
    const change = read(patchSchema.valueType, Object(patch)[name]) as Patch[string] | undefined;
    return change && "put" in change === Array.isArray(empty) ? [[name, change]] : [];
  });
  return Object.fromEntries(changes);
}
