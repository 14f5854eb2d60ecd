import { randomUUID } from "node:crypto";
import type { Client } from "../../actors/client/client.ts";
import { command } from "../../actors/client/commands.ts";
import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { agentsAt } from "../identity/addresses.ts";

/** A whole kind may share one address. */
const MOST_RIVALS = 10;

/** The agent that has declared each address. One that several have declared leads to none, and is reported. */
export async function addresseesOf(
  emails: readonly string[],
  { client, report }: { client: Client; report(error: unknown): void },
): Promise<{ agent: AgentKey; addressedTo: string }[]> {
  const found = [...new Set(emails.map((email) => email.toLowerCase()))].map(async (addressedTo) => {
    const agents = await agentsAt(client.bus, addressedTo);
    if (agents.length < 2) return agents.map((agent) => ({ agent, addressedTo }));
    const rivals = agents.sort().slice(0, MOST_RIVALS);
    const problem =
      `An event for ${addressedTo} went to no agent by that address, since ${agents.length} agents declare it ` +
      `(${rivals.join(", ")}). Give each an address of its own, or give the channel a \`to\`.`;
    report(new SafepointError("invalid_config", problem));
    // One of them may have lost the address while it rested, and would otherwise block it for good.
    await Promise.all(
      rivals.map((agent) => command(client, agent, { command: "follow", edition: 0, id: randomUUID() })),
    );
    return [];
  });
  return (await Promise.all(found)).flat();
}
