import { randomUUID } from "node:crypto";
import PQueue from "p-queue";
import { z } from "zod";
import { type AgentKey, kindOf } from "../../bus/address.ts";
import type { Command } from "../../bus/command.ts";
import { SafepointError } from "../../machines/error.ts";
import type { Client } from "./client.ts";

const AT_ONCE = 32;

export const command = (
  client: Client,
  agent: AgentKey,
  { id, ...body }: Command & { id: string },
): Promise<void> =>
  client.post(agent, () => ({ lane: "control", id, body: Buffer.from(JSON.stringify(body)) }));

export const resumeAgent = (client: Client, agent: AgentKey): Promise<void> =>
  command(client, agent, { command: "resume", id: randomUUID() });

export const partialSchema = z.string().max(20_000);

export async function sendPartial(client: Client, agent: AgentKey, text: string): Promise<void> {
  if (text.trim()) await command(client, agent, { command: "partial", text, id: randomUUID() });
}

export async function resetAgent(client: Client, agent: AgentKey): Promise<void> {
  const id = randomUUID();
  await halt(client, agent);
  await client.ask(agent, {
    id,
    mayRepeat: false,
    post: () => command(client, agent, { command: "reset", id }),
  });
}

/** It overtakes a backlog, which a command would wait behind. */
const halt = (client: Client, agent: AgentKey): Promise<void> =>
  client.post(agent, () => ({ lane: "interrupt", id: randomUUID(), body: new Uint8Array() }));

/** Each agent passes the command on to its children, with the same id, so it is done even if this caller dies. */
export async function deleteAgent(client: Client, agent: AgentKey): Promise<void> {
  const id = randomUUID();
  await halt(client, agent);
  const descendants = await descendantsOf(client, agent);
  // If the bus can take nothing for one of their kinds, that must show before the list of them is erased.
  for (const each of new Map(descendants.map((key) => [kindOf(key), key])).values()) {
    await command(client, each, { command: "wake", at: 0, id: randomUUID() });
  }
  // Two deletes may race, and then the other's id is what went down the tree. So ours is sent to each as well.
  const erase = (each: AgentKey): Promise<unknown> =>
    client.ask(each, {
      id,
      mayRepeat: each !== agent,
      post: () => command(client, each, { command: "delete", id }),
    });
  await erase(agent);
  await new PQueue({ concurrency: AT_ONCE }).addAll(descendants.map((each) => () => erase(each)));
}

async function descendantsOf(client: Client, agent: AgentKey): Promise<AgentKey[]> {
  const found = new Set([agent]);
  for (const each of found) {
    try {
      for (const child of (await client.inspect(each, { children: true })).children ?? []) found.add(child);
    } catch (error) {
      // Its spawn could not be delivered, so it has never run.
      if (!(error instanceof SafepointError && error.code === "unknown_kind")) throw error;
      found.delete(each);
    }
  }
  found.delete(agent);
  return [...found];
}
