import { messageOf, SafepointError } from "../../base/error.ts";
import { readOptions } from "../../base/validation.ts";
import { isForeground } from "../../machines/context.ts";
import type { Agent } from "../agent/agent.ts";
import { resolveOption, toolsSchema } from "../dynamic-options.ts";
import type { Plugin } from "../plugin/plugin.ts";
import { messageAgent, spawnAgent } from "../tools/agent-tools.ts";
import { KERNEL_TOOLS } from "../tools/task-tools.ts";
import type { Tool } from "../tools/tool.ts";
import { peerName } from "./agent-messages.ts";

/** The agent's own tools, those of its plugins, and the kernel's if it has a use for them. */
export async function toolsOf(agent: Agent): Promise<readonly Tool[]> {
  const { definition, ref, plugins } = agent;
  const [own, peers, added] = await Promise.all([
    resolveOption(definition, "tools", ref),
    definition.peers ? resolveOption(definition, "peers", ref) : [],
    plugins.ask(
      "tools",
      async (plugin, view) =>
        readOptions(`the tools of the plugin ${plugin.name}`, toolsSchema, await plugin.tools?.(view)),
      agent.metadata,
    ),
  ]);
  const tools = [...own];
  const { subagents = [] } = definition;
  const { parent, calls } = agent.context();
  if (subagents.length > 0) tools.push(spawnAgent(subagents));
  const hasChildren = subagents.length > 0 || [...own, ...added.flat()].some((tool) => tool.subagents);
  if (hasChildren || peers.length > 0 || parent) tools.push(messageAgent(peers.map(peerName)));
  for (const tool of added.flat()) {
    if (own.some(({ name }) => name === tool.name)) continue;
    if (tools.some(({ name }) => name === tool.name))
      throw new SafepointError("invalid_config", `Two plugins have a tool named ${tool.name}.`);
    tools.push(tool);
  }
  if (tools.length > 0 || !calls.every(isForeground)) tools.push(...KERNEL_TOOLS);
  return tools;
}

/** The kernel's own plugin, which calls the tools' `onDelete`. Its record makes the next worker finish that after a crash. */
export const toolCleanUp = (agent: Agent): Plugin<null> => ({
  name: "clean-up",
  outlivesTask: true,
  on: {
    deleting(_, { records, now }) {
      if (agent.definition.tools || agent.definition.plugins)
        records.put({ id: "after tools", data: null, at: now() });
    },
  },
  afterFailure: () => "delete",
  async alarm(_record, _view, signal) {
    const { jobs, limits, context, until } = agent;
    // Other plugins may still need the tools' data. One that hangs must not keep it from being removed.
    const isAlone = (): boolean =>
      context().chores.every(({ type, when }) => type === "clean-up" || when !== "now");
    await jobs.withTimeout({ ms: limits.hookMs, signal }, (own) => until(isAlone, own)).catch(() => {});
    // Calls and children that are still stopping may yet write to it.
    await until(() => context().stop === null, signal);
    const tools = await toolsOf(agent);
    signal.throwIfAborted();
    const cleaners = [...new Set(tools.map(({ onDelete }) => onDelete))];
    const results = await Promise.allSettled(cleaners.map(async (clean) => clean?.(agent.ref())));
    const failures = results.flatMap((each) => (each.status === "rejected" ? [each.reason] : []));
    if (failures.length > 0) throw new AggregateError(failures, failures.map(messageOf).join(" "));
    return { next: "delete" };
  },
});
