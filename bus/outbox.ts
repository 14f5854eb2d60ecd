import { hasCode, type SafepointError } from "../base/error.ts";
import type { Outbox, OutboxMessage } from "../machines/journal/commit.ts";
import type { BusConnection, Lease } from "./bus.ts";
import { blobsToCome } from "./uploads.ts";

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
        else await bus.publish(each.to, message, { from: lease.agent, mayWait: !each.spawns });
      } catch (error) {
        if (!hasCode(error, "unknown_kind", "invalid_event")) throw error;
        onUndeliverable(each, error);
      }
    }),
  );
  if (updates.length > 0) await lease.emit(updates);
}
