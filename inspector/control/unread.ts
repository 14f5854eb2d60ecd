import type { AgentKey } from "../../base/address.ts";
import { type BusConnection, unreadMessages } from "../../bus/bus.ts";
import { decodeCommand } from "../../bus/command.ts";

/** What waits in an agent's inbox. It has no texts, since only the agent can take its secrets out of them. */
export interface Unread {
  events: number;
  /** The first decision on each call, which is the one that counts. */
  decisions: { callId: string; approved: boolean }[];
  /** There are more messages than were looked at. */
  more: boolean;
}

const MOST_READ = 1000;

export async function readUnread(bus: BusConnection, agent: AgentKey, cursor: number): Promise<Unread> {
  const unread: Unread = { events: 0, decisions: [], more: false };
  let count = 0;
  for await (const { lane, body } of unreadMessages(
    { read: (after) => bus.messages(agent, after) },
    cursor,
  )) {
    if (++count > MOST_READ) return { ...unread, more: true };
    if (lane !== "control") unread.events++;
    const command = lane === "control" ? decodeCommand(body) : undefined;
    if (!command || !("callId" in command)) continue;
    const { callId, approved } = command;
    if (!unread.decisions.some((each) => each.callId === callId)) unread.decisions.push({ callId, approved });
  }
  return unread;
}
