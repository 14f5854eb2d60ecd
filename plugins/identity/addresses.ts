// Keeps the directory of mail addresses in step with what each agent's definition declares.

import { z } from "zod";
import type {
  AgentDefinition,
  AgentRef,
  PerAgent,
  Plugin,
  PluginAgent,
  PluginHost,
} from "../../actors/index.ts";
import type { AgentKey } from "../../base/address.ts";
import { refOf } from "../../base/address.ts";
import { hasFailedForLong } from "../../base/backoff.ts";
import { quote } from "../../base/text.ts";
import { callOption, readOptions } from "../../base/validation.ts";
import type { Declaration } from "../declaration/index.ts";
import { Directory } from "../directory/index.ts";
import type { Identity } from "./identity.ts";
import { identitySchema } from "./identity.ts";

declare module "../../actors/index.ts" {
  interface AgentDefinition<Meta> {
    /** Its name and mail address. The model, tools and transports are told, and mail to the address finds it. */
    readonly identity?: PerAgent<Identity, Meta>;
  }
  interface ToolContext {
    /** The name and the mail address that the definition declares for this agent. Either may be absent. */
    identity(): Promise<Identity>;
  }
}

export const addresses = new Directory({
  name: "address",
  group: "address",
  schema: z.object({ email: z.string() }),
  keyOf: ({ email }) => email,
});

export const agentsAt = async ({ shared }: Pick<PluginHost, "shared">, email: string): Promise<AgentKey[]> =>
  (await addresses.find(shared, email.toLowerCase())).map(({ agent }) => agent);

/** A copy, since it goes to the developer's code. It is empty if the definition declares none. */
export async function identityOf(
  { name, identity = {} }: AgentDefinition,
  agent: AgentRef,
): Promise<Identity> {
  if (typeof identity !== "function") return { ...identity };
  const subject = `the identity function of ${name}`;
  const given = await callOption(subject, () => identity(refOf(agent)));
  return readOptions(subject, z.object({ identity: identitySchema }), { identity: given ?? null }).identity;
}

type Agent = PluginAgent<unknown>;

export function identityPlugins(definition: AgentDefinition, declaration: Declaration): Plugin<unknown>[] {
  const { identity } = definition;

  /** A sub-agent inherits its parent's metadata, and so would claim its parent's address. */
  const mayDeclare = (agent: Agent): boolean =>
    agent.stage === "active" && !agent.status().parent && !declaration.isOutdated(agent);

  /** Makes this the agent's only address in the directory. */
  function declare(agent: Agent, { email: written }: Identity): void {
    if (!mayDeclare(agent)) return;
    const email = written?.toLowerCase();
    const known = addresses.entriesOf(agent);
    for (const old of known) if (old.email !== email) addresses.remove(agent, old);
    if (email && !known.some((each) => each.email === email)) addresses.add(agent, { email });
  }

  /** Asks the definition, and brings the directory up to date with its answer. */
  async function refresh(agent: Agent, signal?: AbortSignal): Promise<Identity> {
    const asked = JSON.stringify(agent.metadata);
    const answer = await identityOf(definition, agent);
    // New metadata has started a check of its own, which this older answer must not undo.
    if (!signal?.aborted && asked === JSON.stringify(agent.metadata)) declare(agent, answer);
    return answer;
  }

  /** The agent's address may have changed. A function is asked by an alarm, which is tried again if it fails. */
  function recheck(agent: Agent): void {
    if (typeof identity !== "function") declare(agent, identity ?? {});
    else if (mayDeclare(agent) && !agent.status().parked) {
      const { records } = agent.for(plugin);
      records.delete("identity");
      records.put({ id: "identity", at: agent.now(), data: { since: agent.now() } });
    }
  }
  declaration.onApply(recheck);

  /** The directory may be behind, so this also removes the entry that led the channel here. */
  function refuseOthers(agent: Agent, email: string): { reject: string } | undefined {
    if (addresses.entriesOf(agent).some((each) => each.email === email)) return undefined;
    addresses.remove(agent, { email });
    return { reject: "The agent does not have that address." };
  }

  const refreshInTime = (agent: Agent, signal?: AbortSignal): Promise<Identity> =>
    agent.withTimeout({ ms: agent.limits.hookMs, signal }, (own) => refresh(agent, own));

  const plugin: Plugin<{ since: number }> = {
    name: "identity",
    schema: z.object({ since: z.number() }),
    toolContext: { identity: (agent) => () => identityOf(definition, agent) },
    alarm: (_, agent, signal) => refreshInTime(agent, signal).then(() => ({ next: "delete" })),
    afterFailure: ({ data }, agent) => (hasFailedForLong(data.since, agent.now()) ? "delete" : undefined),
    admitField: "addressedTo",
    admit({ addressedTo = "" }, agent) {
      if (typeof identity !== "function" || !mayDeclare(agent)) return refuseOthers(agent, addressedTo);
      // What a function gives can change while the agent rests.
      return refreshInTime(agent).then(() => refuseOthers(agent, addressedTo));
    },
    ...(identity && {
      on: { metadataChanged: (_, agent) => recheck(agent) },
      async prompt(agent, _, signal) {
        const { name, email } = await refresh(agent, signal);
        // Once the model knows its address it may give it out, and an answer must find the agent.
        await addresses.copied(agent);
        const lines = [
          name && `Your name is ${quote(name)}.`,
          email && `Your mail address is ${quote(email)}.`,
        ];
        return { system: lines.filter(Boolean).join(" ") };
      },
    }),
  };
  return [plugin, addresses.plugin];
}
