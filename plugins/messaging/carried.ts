// For a channel that carries the inbox's messages itself, in a conversation that it holds with the person.

import type { PluginAgent } from "../../actors/index.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import { record } from "./delivery.ts";
import { APPROVAL_ID, inbox, mark } from "./inbox.ts";
import { NOTICE_ID } from "./task-notice.ts";

/** Whether an `outgoing` output has a new message that no approval or reply tells of as well. */
export const isToCarry = ({ id, state, deliveries, ended }: InboxItem): boolean =>
  state === "sent" &&
  deliveries.length === 0 &&
  !ended &&
  !id.startsWith(APPROVAL_ID) &&
  !id.startsWith(NOTICE_ID);

/** Adds what became of a message, or of the one about an approval, to its `deliveries`. */
export function recordCarried(
  agent: PluginAgent<unknown>,
  about: { message: string } | { approval: string },
  delivery: Omit<InboxItem["deliveries"][number], "at">,
): void {
  record(agent.for(inbox), "message" in about ? about.message : APPROVAL_ID + about.approval, delivery);
}

/** Marks as read all that has gone out on this transport. */
export function markCarriedRead(agent: PluginAgent<unknown>, transport: string): void {
  const messages = agent.for(inbox);
  for (const { data } of messages.records.list()) {
    const isOut = data.deliveries.some((each) => each.transport === transport && each.status === "sent");
    if (isOut && data.state !== "read") mark(messages, data.id, "read");
  }
}
