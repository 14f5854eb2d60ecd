// The format of an export. It is stored data: later releases must go on reading it.
import { createHash } from "node:crypto";
import { z } from "zod";
import { addressSchema, keyOf } from "../../base/address.ts";
import { BLOB_NAME } from "../../base/attachment.ts";
import { attempt, SafepointError } from "../../base/error.ts";
import { laterFormatOf, NEWEST_FORMAT } from "../../base/format.ts";
import type { Json } from "../../base/json.ts";
import { explain, passes } from "../../base/validation.ts";
import { entrySchema } from "../../machines/entry.ts";
import { portableSchema } from "../../machines/journal/transfer.ts";
import type { Output } from "../../machines/output.ts";
import { messageSchema } from "../format.ts";

/**
 * Between `begin` and `end` are trees: some agents, parents first, and then `tree`. The other records belong to the
 * `agent` before them. `deleted` says that it was deleted while it was being read, so an import leaves it out.
 */
const bodySchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["begin", "deleted", "tree"]) }),
  // `unreadable` counts the trees that were left out.
  z.object({ type: z.literal("end"), unreadable: z.int().optional() }),
  z.object({
    type: z.literal("agent"),
    address: addressSchema.superRefine(passes(keyOf)),
    agent: portableSchema,
  }),
  z.object({ type: z.literal("entry"), entry: entrySchema }),
  // As the bus has it, which does not check an output either.
  z.object({ type: z.literal("output"), output: z.custom<Output>((it) => Number.isInteger(Object(it).seq)) }),
  z.object({ type: z.literal("unread"), seq: z.int(), message: messageSchema }),
  z.object({
    type: z.literal("file"),
    blob: z.string().regex(BLOB_NAME),
    size: z.int(),
    offset: z.int(),
    base64: z.string(),
  }),
]);
export type Body = z.infer<typeof bodySchema>;

/** One record of an export, as plain JSON. `sum` covers it and those before it, so keep them whole and in order. */
export interface ExportRecord {
  /** The version of the format. */
  v: number;
  type: "begin" | "agent" | "entry" | "output" | "unread" | "file" | "deleted" | "tree" | "end";
  sum: string;
  [field: string]: Json;
}

/** The order of keys does not count, since a database may change it. */
const canonical = (value: unknown): string =>
  JSON.stringify(value, (_, field: unknown) =>
    typeof field === "object" && field !== null && !Array.isArray(field)
      ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1)))
      : field,
  );

const sumOf = (previous: string, text: string): string =>
  createHash("sha256").update(previous).update(text).digest("hex").slice(0, 32);

export async function* writeRecords(bodies: AsyncIterable<Body>): AsyncGenerator<ExportRecord, undefined> {
  let sum = "";
  for await (const body of bodies) {
    const record = JSON.parse(JSON.stringify({ v: NEWEST_FORMAT, ...body }));
    sum = sumOf(sum, canonical(record));
    yield { ...record, sum };
  }
}

export const badExport = (problem: string): SafepointError => new SafepointError("invalid_request", problem);

/** Checks any number of exports, one after another. `text` is a record's content, the same in each export that has it. */
export async function* readRecords(
  given: Iterable<unknown> | AsyncIterable<unknown>,
): AsyncGenerator<{ body: Body; text: string }> {
  let number = 0;
  /** Absent between two exports. */
  let previous: string | undefined;
  let isEmpty = true;
  let unreadable = 0;
  const refuse = (problem: string): SafepointError => badExport(`Record ${number} ${problem}`);
  for await (const item of given) {
    number++;
    if (typeof item === "string" && !item.trim()) continue;
    const record = typeof item === "string" ? attempt((): unknown => JSON.parse(item.trim())) : item;
    const later = laterFormatOf(record);
    if (later)
      throw refuse(`has format ${later}, and this release reads format ${NEWEST_FORMAT}. Upgrade Safepoint.`);
    const { sum, ...content } = Object(record);
    if (typeof sum !== "string" || typeof content.v !== "number")
      throw refuse("is cut short, or is not a record of an export.");
    if (content.type === "begin" && previous !== undefined)
      throw refuse("begins an export, but the one before it is cut short.");
    if (content.type !== "begin" && previous === undefined) throw refuse("is not the first of an export.");
    const text = canonical(content);
    if (sum !== sumOf(previous ?? "", text))
      throw refuse("has been changed, or a record before it is missing or out of order.");
    const { data: body, error } = bodySchema.safeParse(content);
    if (!body) throw refuse(`cannot be read (${explain(error)}).`);
    previous = body.type === "end" ? undefined : sum;
    isEmpty = false;
    if (body.type === "end") unreadable += body.unreadable ?? 0;
    yield { body, text };
  }
  if (isEmpty) throw badExport("There are no records. Even an export of no agent has two.");
  if (previous !== undefined) throw badExport(`The export is cut short after record ${number}.`);
  if (unreadable > 0)
    throw badExport(
      `The export lacks ${unreadable} agents that could not be read. It has been imported without them.`,
    );
}
