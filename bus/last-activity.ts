import type { AgentKey } from "../base/address.ts";
import { hasCode } from "../base/error.ts";
import { isEngaged } from "../machines/idleness.ts";
import { replayOrSalvage } from "../machines/journal/salvage.ts";
import type { BusConnection, StoredMessage } from "./bus.ts";
import { decodeCommand } from "./command.ts";

const NOW = Number.POSITIVE_INFINITY;

const isAlarm = ({ lane, body }: StoredMessage): boolean =>
  lane === "control" && decodeCommand(body)?.command === "wake";

/**
 * The time of the newest output of an agent and its descendants, by what is stored. It is infinite if one of them is
 * engaged, or has an unread message. The descendants are not read if the agent itself has been active `since` then.
 */
export async function lastActivity(
  bus: BusConnection,
  agent: AgentKey,
  search: { since: number; asker: string },
): Promise<number> {
  const journal = await bus.journal(agent).catch((error: unknown) => {
    // Its spawn could not be delivered, so it has never run.
    if (hasCode(error, "unknown_kind")) return undefined;
    throw error;
  });
  if (!journal) return 0;
  const restored = replayOrSalvage(journal, 1);
  const { context, seq, children, cursor } = restored;
  if (context.deleting) return 0;
  let latest = 0;
  if (context.created) {
    if (isEngaged(restored, search.asker)) return NOW;
    const [output] = seq > 0 ? await bus.outputs(agent, { after: seq - 1, limit: 1 }) : [];
    if (seq > 0) latest = output ? Date.parse(output.at) : NOW;
  }
  for (const child of children) {
    if (latest > search.since) break;
    latest = Math.max(latest, await lastActivity(bus, child, search));
  }
  // Last, so that an event which has come during the other reads is seen.
  return (await bus.messages(agent, cursor)).every(isAlarm) ? latest : NOW;
}
