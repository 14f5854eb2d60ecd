import { quote } from "../../base/text.ts";
import { addresses, refreshIdentity } from "../../plugins/identity/addresses.ts";
import type { Agent } from "../agent/agent.ts";
import { resolveOption } from "../dynamic-options.ts";

/** The agent's own instructions, and then who it is. */
export function instructionsOf(agent: Agent, signal: AbortSignal): Promise<string> {
  const own = resolveOption(agent.definition, "instructions", agent.ref);
  if (!agent.definition.identity) return own;
  return Promise.all([own, introduce(agent, signal)]).then((parts) => parts.filter(Boolean).join("\n\n"));
}

async function introduce(agent: Agent, signal: AbortSignal): Promise<string> {
  const { name, email } = await refreshIdentity(agent, signal);
  // Once the model knows its address it may give it out, and an answer must find the agent.
  await addresses.copied(agent);
  return [name && `Your name is ${quote(name)}.`, email && `Your mail address is ${quote(email)}.`]
    .filter(Boolean)
    .join(" ");
}
