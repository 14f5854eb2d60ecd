import type { PluginHost } from "../../actors/index.ts";
import type { AgentKey } from "../../base/address.ts";
import { addressOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { agentsAt } from "../identity/index.ts";

/** A whole kind may share one address. */
const MOST_RIVALS = 10;

/** The agent that has declared each address. One that several have declared leads to none, and is reported. */
export async function addresseesOf(
  emails: readonly string[],
  host: Pick<PluginHost, "shared" | "agent" | "report">,
): Promise<{ agent: AgentKey; addressedTo: string }[]> {
  const found = [...new Set(emails.map((email) => email.toLowerCase()))].map(async (addressedTo) => {
    const agents = await agentsAt(host, addressedTo);
    if (agents.length < 2) return agents.map((agent) => ({ agent, addressedTo }));
    const rivals = agents.sort().slice(0, MOST_RIVALS);
    const problem =
      `An event for ${addressedTo} went to no agent by that address, since ${agents.length} agents declare it ` +
      `(${rivals.join(", ")}). Give each an address of its own, or give the channel a \`to\`.`;
    host.report(new SafepointError("invalid_config", problem));
    // One of them may have lost the address while it rested, and would otherwise block it for good.
    await Promise.all(
      rivals
        .map(addressOf)
        .map(({ kind, name }) => host.agent(kind, name).command("declaration", "follow", { edition: 0 })),
    );
    return [];
  });
  return (await Promise.all(found)).flat();
}
