import { isForeground } from "../../machines/context.ts";
import { MESSAGE_TOOLS } from "../../plugins/messaging/message-tools.ts";
import { channelTools } from "../../plugins/subscriptions/channel-tools.ts";
import { offeredTo } from "../../plugins/subscriptions/subscriptions.ts";
import type { Agent } from "../agent/agent.ts";
import { resolveOption } from "../dynamic-options.ts";
import { messageAgent, spawnAgent } from "../tools/agent-tools.ts";
import { TASK_TOOLS } from "../tools/task-tools.ts";
import type { Tool } from "../tools/tool.ts";
import { peerName } from "./agent-messages.ts";

/** The agent's own tools, and those built-in ones that it has a use for. */
export async function toolsOf(agent: Agent): Promise<readonly Tool[]> {
  const { definition, ref } = agent;
  const tools = [...(await resolveOption(definition, "tools", ref))];
  const peers = definition.peers ? await resolveOption(definition, "peers", ref) : [];
  const { subagents = [] } = definition;
  const { parent, calls } = agent.context();
  if (subagents.length > 0) tools.push(spawnAgent(subagents));
  if (subagents.length > 0 || peers.length > 0 || parent) tools.push(messageAgent(peers.map(peerName)));
  if (definition.messaging)
    tools.push(...MESSAGE_TOOLS.filter(({ name }) => !tools.some((own) => own.name === name)));
  const offers = offeredTo(agent).map((name) => [
    name,
    agent.channels.find((each) => each.name === name)?.description ?? "",
  ]);
  if (offers.length > 0) tools.push(...channelTools(Object.fromEntries(offers)));
  if (tools.some((tool) => tool.background) || !calls.every(isForeground)) tools.push(...TASK_TOOLS);
  return tools;
}
