import type { Lease, StoredMessage } from "../../bus/bus.ts";

/** Looks through the letters after `cursor`, a page at a time, and leaves them unread. */
export async function* unreadMessages(lease: Lease, cursor: number): AsyncGenerator<StoredMessage> {
  for (let page = await lease.read(cursor); page.length > 0; ) {
    yield* page;
    page = await lease.read(page.at(-1)?.seq ?? cursor);
  }
}
