import { z } from "zod";
import { quote } from "../../base/text.ts";
import { defineTool, type Tool } from "./tool.ts";

const spawnTools = new WeakMap<readonly string[], Tool>();

export function spawnAgent(kinds: readonly string[]): Tool {
  const tool =
    spawnTools.get(kinds) ??
    defineTool({
      name: "spawn_agent",
      description:
        "Give a task to a new sub-agent. It works in the background, and its report arrives as an event. " +
        "It knows nothing of this conversation, so put all that it needs in the task.",
      input: z.object({ agent: z.enum(kinds).describe("The kind of agent."), task: z.string().min(1) }),
      background: true,
      idempotent: true,
      run: (assignment, { defer }) => defer(assignment),
    });
  spawnTools.set(kinds, tool);
  return tool;
}

const messageTool = defineTool({
  name: "message_agent",
  description:
    "Send a message to another agent, which reads it when it next can. It does not wait for an answer. " +
    "A sub-agent that has finished by then never reads it.",
  input: z.object({
    agent: z
      .string()
      .describe('"parent", the task id of one of your running sub-agents, or the name of a peer.'),
    message: z.string().min(1),
  }),
  idempotent: true,
  run: ({ agent, message }, context) => context.message(agent, message).then(() => "Sent."),
});

export function messageAgent(peers: readonly string[]): Tool {
  if (peers.length === 0) return messageTool;
  const description = `${messageTool.description} Your peers: ${quote([...peers])}.`;
  return { ...messageTool, spec: { ...messageTool.spec, description } };
}
