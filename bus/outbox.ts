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

export async function sendOutbox({ updates, mail, erase }: Outbox, options: OutboxOptions): Promise<void> {
  const { lease, bus, cursor } = options;
  if (erase !== undefined) await lease.erase(erase, () => blobsToCome(bus, lease, cursor()));
  // Before the outputs, so that a cascade does not wait for them. The bus keeps each reader's messages in order.
  if (mail.length > 0) await Promise.all(mail.map((each) => sendMail(each, options)));
  if (updates.length > 0) await lease.emit(updates);
}

async function sendMail(mail: OutboxMessage, { lease, bus, onUndeliverable }: OutboxOptions): Promise<void> {
  const message = { lane: mail.lane, id: mail.id, body: Buffer.from(mail.body), trace: mail.trace };
  try {
    if (mail.at !== undefined) await bus.schedule(mail.to, message, mail.at);
    // After a restart a child may finish before its parent's kind is served again.
    else await bus.publish(mail.to, message, { from: lease.agent, mayWait: !mail.spawns });
  } catch (error) {
    if (!hasCode(error, "unknown_kind", "invalid_event")) throw error;
    onUndeliverable(mail, error);
  }
}
