import { z } from "zod";
import type { AgentDefinition, AgentRef, Plugin, PluginAgent, PluginHost, Tool } from "../../actors/index.ts";
import type { AgentKey } from "../../base/address.ts";
import { refOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { writeJson } from "../../base/json.ts";
import { Directory } from "../directory/index.ts";
import type { Filter } from "./channel-tools.ts";
import { channelTools, filterSchema } from "./channel-tools.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition<Meta> {
    /** The names of the channels that it may subscribe itself to. One may run on any worker, so an unknown name is no error. */
    readonly channels?: readonly string[] | ((agent: AgentRef<Meta>) => readonly string[]);
  }
  interface ToolContext {
    readonly subscriptions: Subscriptions;
  }
}

export const subscriptions = new Directory({
  name: "subscription",
  group: "subscribers",
  schema: z.object({ channel: z.string(), filter: filterSchema }),
  keyOf: ({ channel }) => channel,
  detailsOf: ({ filter }) => ({ filter }),
});

/** The channels that the agent has subscribed itself to. */
interface Subscriptions {
  /** Only to a channel in the definition's `channels`. It replaces the filter of an earlier call. */
  connect(channel: string, filter?: Filter): Promise<void>;
  /** Returns whether it was subscribed. */
  disconnect(channel: string): boolean;
}

/** `running` are the channels that this worker runs. */
export function subscriptionsPlugin(
  { channels }: AgentDefinition,
  running: readonly { name: string; description?: string }[],
): Plugin<unknown> {
  type Agent = PluginAgent<unknown>;
  const offeredTo = (agent: Agent): readonly string[] =>
    typeof channels === "function" ? channels(refOf(agent)) : (channels ?? []);
  /** The copy on the bus may be behind, and the developer may have withdrawn the offer. */
  const isSubscribed = (agent: Agent, channel: string): boolean =>
    subscriptions.entriesOf(agent).some((each) => each.channel === channel) &&
    offeredTo(agent).includes(channel);
  const unsubscribe = (agent: Agent, channel: string): void =>
    subscriptions.remove(agent, { channel, filter: [] });

  const subscriptionsOf = (agent: Agent, checkLive: () => void): Subscriptions => ({
    async connect(channel, filter = []) {
      checkLive();
      const offered = offeredTo(agent);
      if (!offered.includes(channel)) {
        const problem = `There is no channel ${JSON.stringify(channel)} for you. You may connect to: ${offered.join(", ") || "none"}.`;
        throw new SafepointError("invalid_request", problem);
      }
      subscriptions.add(agent, { channel, filter });
      // The caller counts on every event from now on.
      await agent.commit();
      await subscriptions.copied(agent);
    },
    disconnect(channel) {
      checkLive();
      const was = isSubscribed(agent, channel);
      if (was) unsubscribe(agent, channel);
      return was;
    },
  });

  function tools(agent: Agent): Tool[] {
    const offers = offeredTo(agent).map((name) => [
      name,
      running.find((each) => each.name === name)?.description ?? "",
    ]);
    return offers.length > 0 ? channelTools(Object.fromEntries(offers)) : [];
  }

  return {
    ...subscriptions.plugin,
    ...(channels && { tools }),
    toolContext: { subscriptions: (agent, { checkLive }) => subscriptionsOf(agent, checkLive) },
    admitField: "subscribed",
    admit({ channel = "" }, agent) {
      if (isSubscribed(agent, channel)) return undefined;
      // This removes the entry that led the channel here.
      unsubscribe(agent, channel);
      return { reject: "The agent is not subscribed to that channel." };
    },
  };
}

export async function subscribersTo(
  { shared }: Pick<PluginHost, "shared">,
  channel: string,
  event: object,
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
  const entries = await subscriptions.find(shared, channel);
  return entries.filter(({ filter }) => filterSchema.parse(filter).every(passes)).map(({ agent }) => agent);
}
