// Keeps the directory of mail addresses in step with what each agent's definition declares.
import { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import { resolveOption } from "../../actors/dynamic-options.ts";
import { type ChoreType, dropChore, putChore, retryAfter } from "../../actors/plugin/records.ts";
import type { AgentKey } from "../../base/address.ts";
import type { BusConnection } from "../../bus/bus.ts";
import { Directory } from "../directory/index.ts";
import { isOutdated } from "../schedules/schedules.ts";
import type { Identity } from "./identity.ts";

export const addresses = new Directory({
  name: "address",
  group: "address",
  schema: z.object({ email: z.string() }),
  keyOf: ({ email }) => email,
});

export const agentsAt = async (bus: BusConnection, email: string): Promise<AgentKey[]> =>
  (await addresses.find(bus, email.toLowerCase())).map(({ agent }) => agent);

/** A copy, since it goes to the developer's code. It is empty if the definition declares none. */
export const identityOf = async ({ definition, ref }: Agent): Promise<Identity> => ({
  ...(await resolveOption(definition, "identity", ref)),
});

/**
 * A sub-agent inherits its parent's metadata, and so would claim its parent's address. In a deploy, an old
 * worker must not undo what a new one has declared.
 */
export function mayDeclare(agent: Agent): boolean {
  const { created, deleting, parent } = agent.context();
  return created && !deleting && !parent && !isOutdated(agent);
}

/** Makes this the agent's only address in the directory. */
export function declare(agent: Agent, { email: written }: Identity): void {
  if (!mayDeclare(agent)) return;
  const email = written?.toLowerCase();
  const known = addresses.entriesOf(agent);
  for (const old of known) if (old.email !== email) addresses.remove(agent, old);
  if (email && !known.some((each) => each.email === email)) addresses.add(agent, { email });
}

/** Asks the definition, and brings the directory up to date with its answer. */
export async function refreshIdentity(agent: Agent, signal: AbortSignal): Promise<Identity> {
  const asked = JSON.stringify(agent.context().metadata);
  const identity = await identityOf(agent);
  // New metadata has started a check of its own, which this older answer must not undo.
  if (!signal.aborted && asked === JSON.stringify(agent.context().metadata)) declare(agent, identity);
  return identity;
}

export const identityChore: ChoreType<{ since: number }> = {
  name: "identity",
  schema: z.object({ since: z.number() }),
  limit: "hookMs",
  afterFailure: (agent, { since }) => retryAfter(agent, since),
  async run(agent, _, signal) {
    await refreshIdentity(agent, signal);
    return {};
  },
};

/** Call it whenever the agent's address may have changed. */
export function followIdentity(agent: Agent): void {
  const { identity = {} } = agent.definition;
  if (typeof identity !== "function") declare(agent, identity);
  else if (mayDeclare(agent) && !agent.context().parked) {
    dropChore(agent, "identity");
    putChore(agent, identityChore, { id: "identity", when: "now", data: { since: agent.clock.now() } });
  }
}
