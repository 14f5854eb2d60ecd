import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { traceSchema } from "../../base/trace.ts";
import { type BusConnection, LANES, type Lease } from "../../bus/bus.ts";
import type { Delta, Output } from "../../machines/output.ts";
import { blobsToCome } from "./uploads.ts";

export const outboxMessageSchema = z.object({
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

export interface OutboxOptions {
  lease: Lease;
  bus: BusConnection;
  /** The last inbox message that the agent has read. */
  cursor(): number;
  /** A message can never be stored. Any other failure rejects, and the next owner tries again. */
  onUndeliverable(mail: OutboxMessage, error: SafepointError): void;
}

export async function sendOutbox(
  { updates, mail, erase }: Outbox,
  { lease, bus, cursor, onUndeliverable }: OutboxOptions,
): Promise<void> {
  if (erase !== undefined) await lease.erase(erase, () => blobsToCome(bus, lease, cursor()));
  // Before the outputs, so that a cascade does not wait for them. The bus keeps each reader's messages in order.
  await Promise.all(
    mail.map(async (each) => {
      const message = { lane: each.lane, id: each.id, body: Buffer.from(each.body), trace: each.trace };
      try {
        if (each.at !== undefined) await bus.schedule(each.to, message, each.at);
        // After a restart a child may finish before its parent's kind is served again.
        else await bus.publish(each.to, message, { mayWait: !each.spawns });
      } catch (error) {
        const final =
          error instanceof SafepointError && ["unknown_kind", "invalid_event"].includes(error.code);
        if (!final) throw error;
        onUndeliverable(each, error);
      }
    }),
  );
  if (updates.length > 0) await lease.emit(updates);
}
