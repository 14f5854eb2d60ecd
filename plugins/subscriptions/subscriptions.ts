import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { writeJson } from "../../base/json.ts";
import type { BusConnection } from "../../bus/bus.ts";
import type { ChannelEvent } from "../channels/channel.ts";
import { Directory } from "../directory/index.ts";

/** Plain tests and no patterns, since a model writes them. An event must pass all. */
export const filterSchema = z
  .array(
    z.object({
      field: z.string().max(200).describe('A path in the event, as in "content.subject" or "source.sender".'),
      contains: z.string().max(200).describe("Text that the field must contain, in any letter case."),
    }),
  )
  .max(10);
type Filter = z.infer<typeof filterSchema>;

export const subscriptions = new Directory({
  name: "subscription",
  group: "subscribers",
  schema: z.object({ channel: z.string(), filter: filterSchema }),
  keyOf: ({ channel }) => channel,
  detailsOf: ({ filter }) => ({ filter }),
});

export function offeredTo(agent: Agent): readonly string[] {
  const { channels = [] } = agent.definition;
  return typeof channels === "function" ? channels(agent.ref()) : channels;
}

/** The copy on the bus may be behind, and the developer may have withdrawn the offer. */
export const isSubscribed = (agent: Agent, channel: string): boolean =>
  subscriptions.entriesOf(agent).some((each) => each.channel === channel) &&
  offeredTo(agent).includes(channel);

/** The same, and if it is not, this clears up whatever made the channel think so. */
export function stillSubscribed(agent: Agent, channel: string): boolean {
  if (isSubscribed(agent, channel)) return true;
  unsubscribe(agent, channel);
  return false;
}

const unsubscribe = (agent: Agent, channel: string): void =>
  subscriptions.remove(agent, { channel, filter: [] });

/** The channels that the agent has subscribed itself to. */
export interface Subscriptions {
  /** Only to a channel in the definition's `channels`. It replaces the filter of an earlier call. */
  connect(channel: string, filter?: Filter): Promise<void>;
  /** Returns whether it was subscribed. */
  disconnect(channel: string): boolean;
}

export const subscriptionsOf = (agent: Agent, checkLive: () => void): Subscriptions => ({
  async connect(channel, filter = []) {
    checkLive();
    const offered = offeredTo(agent);
    if (!offered.includes(channel)) {
      const problem = `There is no channel ${JSON.stringify(channel)} for you. You may connect to: ${offered.join(", ") || "none"}.`;
      throw new SafepointError("invalid_request", problem);
    }
    subscriptions.add(agent, { channel, filter });
    // The caller counts on every event from now on.
    await agent.journal.sync();
    await subscriptions.copied(agent);
  },
  disconnect(channel) {
    checkLive();
    const was = isSubscribed(agent, channel);
    if (was) unsubscribe(agent, channel);
    return was;
  },
});

export async function subscribersTo(
  bus: BusConnection,
  channel: string,
  event: ChannelEvent,
): Promise<AgentKey[]> {
  const passes = ({ field, contains }: Filter[number]): boolean => {
    const value = field
      .split(".")
      .reduce<unknown>(
        (inner, key) => (Object.hasOwn(Object(inner), key) ? Object(inner)[key] : undefined),
        event,
      );
    return (typeof value === "string" ? value : (writeJson(value) ?? ""))
      .toLowerCase()
      .includes(contains.toLowerCase());
  };
  const entries = await subscriptions.find(bus, channel);
  return entries.filter(({ filter }) => filterSchema.parse(filter).every(passes)).map(({ agent }) => agent);
}
