import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { LANES } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { FORMAT, NEWEST_FORMAT } from "../../base/format.ts";
import { jsonValue } from "../../base/json.ts";
import { fingerprintSchema } from "../../base/masking/fingerprints.ts";
import { traceSchema } from "../../base/trace.ts";
import { compiled, explain } from "../../base/validation.ts";
import { spentSchema } from "../budget.ts";
import { stateSchema, storedContextSchema } from "../context.ts";
import { entrySchema } from "../entry.ts";
import type { Overview } from "../needs.ts";
import type { Delta, Output } from "../output.ts";
import { outputSchema } from "../output.ts";
import type { Patch } from "../patch.ts";
import { patchSchema } from "../patch.ts";

export interface JournalEntry {
  /** The `seq` of the last inbox message that this entry accounts for. */
  cursor: number;
  /** The agent has no work and nothing left to send, so nobody needs to take it over. */
  resting: boolean;
  /** `data` is the whole agent, so loading starts here, and the entries before it may be removed. */
  snapshot: boolean;
  /** `list` shows the agent. One that is deleted, or that has only been sent rejected events, has none. */
  listed: boolean;
  /** What `find` shows. Earlier releases wrote none. */
  overview?: Overview | undefined;
  /** JSON, of any size. A record that the bus cannot read, or has lost, has `data` that no reader accepts. */
  data: unknown;
}

const outboxMessageSchema = z.object({
  to: z.templateLiteral([z.string(), ".", z.string()]) as z.ZodType<AgentKey>,
  lane: z.enum(LANES),
  /** It stays the same when the message is sent again, so that its reader can drop the repeat. */
  id: z.string(),
  body: z.string(),
  /** When it is due, if not at once. */
  at: z.number().optional(),
  /** The task that it starts a child for. */
  spawns: z.string().optional(),
  trace: traceSchema.optional(),
});

/** A message from an agent. */
export type OutboxMessage = z.infer<typeof outboxMessageSchema>;

/** What a journal entry sends once it is durable, and sends again if its owner dies first. */
export interface Outbox {
  updates: readonly (Output | Delta)[];
  mail: readonly OutboxMessage[];
  /** The agent has been deleted, and this is the `seq` of the last output of its old life. */
  erase?: number | undefined;
}

/** What one journal entry adds. A snapshot is the same thing, added to an agent that has never run. */
export const commitSchema = z.object({
  v: z.literal([FORMAT, NEWEST_FORMAT]),
  at: z.iso.datetime(),
  state: stateSchema,
  context: patchSchema,
  entries: z.array(entrySchema),
  // The outbox: it has been sent in full only if a later entry exists.
  outputs: z.array(outputSchema),
  mail: z.array(outboxMessageSchema).optional(),
  erase: z.int().optional(),
  spent: spentSchema,
  /** The span links that telemetry keeps, when they have changed. */
  lineage: jsonValue.optional(),
  /** Of the agent's long secrets: in a snapshot, and when they have changed. */
  fingerprints: z.array(fingerprintSchema).optional(),
  /** In a snapshot: every child that the agent has had. */
  children: z.array(outboxMessageSchema.shape.to).optional(),
  /** The `seq` of the last output. */
  seq: z.int(),
  /** In a snapshot: the remembered ids, each with the `seq` of its `settled` output and that of its inbox message, or 0. */
  seen: z.array(z.tuple([z.string(), z.int(), z.int().optional()])).optional(),
});

export type Commit = z.infer<typeof commitSchema>;

const changesSchema = compiled(commitSchema.extend({ context: storedContextSchema.partial() }));

/**
 * Throws unless what an entry adds could be loaded again. Each value is checked where it comes from, so this is
 * the last resort: the agent goes on from its last entry, as after a crash, and is parked if it keeps happening.
 */
export function checkReadable(commit: { context: Patch }): void {
  const context: Record<string, unknown> = {};
  for (const [field, change] of Object.entries(commit.context))
    context[field] = "set" in change ? change.set : change.put;
  const updates = { ...commit, context };
  if (changesSchema.safeParse(updates).success) return;
  // JSON mends some things, such as a key whose value is `undefined`.
  const { error } = changesSchema.safeParse(JSON.parse(JSON.stringify(updates)));
  if (!error) return;
  throw new SafepointError(
    "unreadable_journal",
    `A change was not stored, since it could not be read back (${explain(error)}). Mend the model, tool, hook or clock that gave that value.`,
  );
}
