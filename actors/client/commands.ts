import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import PQueue from "p-queue";
import { z } from "zod";
import { type AgentKey, keyOf, kindOf } from "../../base/address.ts";
import { asSafepointError, hasCode, SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { writeJson } from "../../base/json.ts";
import { secretReference } from "../../base/masking/secrets.ts";
import type { BusConnection, BusMessage } from "../../bus/bus.ts";
import type { Command, PluginCommand } from "../../bus/command.ts";
import type { Answer, Question } from "../../machines/status.ts";
import type { Plugin } from "../plugin/plugin.ts";
import { recordsIn } from "../plugin/records.ts";
import type { Client } from "./client.ts";

const AT_ONCE = 32;

export const commandMessage = (body: Command | PluginCommand, id: string = randomUUID()): BusMessage => ({
  lane: "control",
  id,
  body: Buffer.from(writeJson(body)),
});

export async function command(client: Client, agent: AgentKey, body: Command | PluginCommand): Promise<void> {
  await client.post(agent, () => commandMessage(body));
}

export const partialSchema = z.string().max(20_000);

/** Passes on the refusal of a halt. If a full store is why, it first has the owners stop what runs. */
export async function haltUnstored(client: Client, agent: AgentKey, refusal: unknown): Promise<never> {
  if (!hasCode(refusal, "bus_full")) throw refusal;
  await descendantsOf(client, agent, { halt: true });
  const outcome = "The agent was told to stop its running work, but events that it has not read still wait.";
  throw new SafepointError(refusal.code, `${refusal.message} ${outcome}`, { cause: refusal });
}

/** An owner that waits to write may take the room first, and put its backlog in its journal. So there are several tries. */
const REMOVALS = [undefined, "unread", "unread", "journal", "journal", "journal"] as const;

/** If the store has no room for the command, what the agents hold is removed first: their journals last. */
export async function deleteAgent(client: Client, agent: AgentKey): Promise<void> {
  // What is left of a journal may no longer name them.
  const known = new Set<AgentKey>();
  for (const also of REMOVALS) {
    try {
      return await deleteTree(client, agent, known);
    } catch (error) {
      if (!hasCode(error, "bus_full")) throw error;
    }
    for (const each of await descendantsOf(client, agent)) known.add(each);
    await new PQueue({ concurrency: AT_ONCE }).addAll(
      [agent, ...known].map((each) => async () => client.bus.makeRoom?.(each, { also })),
    );
  }
  await deleteTree(client, agent, known).catch((cause: unknown) => {
    if (!hasCode(cause, "bus_full")) throw cause;
    const problem = `The store is still full without the outputs, attachments, events and journal of ${agent}.`;
    throw new SafepointError(
      cause.code,
      `${problem} Delete more or raise the limit, and then delete it again.`,
      { cause },
    );
  });
}

/** Each agent passes the command on to its children, so it is done even if this caller dies. */
async function deleteTree(client: Client, agent: AgentKey, known: ReadonlySet<AgentKey>): Promise<void> {
  let descendants: AgentKey[] = [];
  await haltAnd(client, agent, { command: "delete" }, async (bus) => {
    descendants = [...new Set([...known, ...(await descendantsOf(client, agent))])];
    // If the bus can take nothing for one of their kinds, that must show before the list of them is erased.
    for (const each of new Map(descendants.map((key) => [kindOf(key), key])).values()) {
      await bus.publish(each, commandMessage({ command: "wake", at: 0 }));
    }
  });
  // Each gets a command of its own, since another delete may have erased the outcome of the one that was passed on.
  const deletes = descendants.map((each) => () => haltAnd(client, each, { command: "delete" }));
  await new PQueue({ concurrency: AT_ONCE }).addAll(deletes);
}

/**
 * Sends a command, and waits until it is done. A halt goes first, which overtakes a backlog.
 * The two take one place among this client's messages, so an event that is sent after this call comes after both.
 */
export async function haltAnd(
  client: Client,
  agent: AgentKey,
  given: Command,
  between?: (bus: BusConnection) => Promise<void>,
): Promise<void> {
  const id = randomUUID();
  const write = async (bus: BusConnection): Promise<BusMessage> => {
    const halt = {
      lane: "interrupt",
      id: randomUUID(),
      body: new Uint8Array(),
      trace: client.telemetry.activeTrace(),
    } as const;
    await client.telemetry
      .untraced(() => bus.publish(agent, halt))
      .catch((error: unknown) => haltUnstored(client, agent, error));
    await between?.(bus);
    return commandMessage(given, id);
  };
  await client.ask(agent, { id, mayRepeat: false, post: () => client.post(agent, write) });
}

async function descendantsOf(client: Client, agent: AgentKey, question: Question = {}): Promise<AgentKey[]> {
  const found = new Set([agent]);
  for (const each of found) {
    try {
      for (const child of (await client.inspect(each, { ...question, children: true })).children ?? [])
        found.add(child);
    } catch (error) {
      // Its spawn could not be delivered, so it has never run.
      if (!hasCode(error, "unknown_kind")) throw error;
      found.delete(each);
    }
  }
  found.delete(agent);
  return [...found];
}

/** How long a worker has to load an agent. */
const LOADING_MS = 10_000;

/** Puts a question to the agent's owner, and has a worker load the agent if it has none. */
export async function askWorker(
  client: Client,
  agent: AgentKey,
  { question = {}, otherwise }: { question?: Question; otherwise: string },
): Promise<void> {
  const ask = async () => ((await client.bus.askOwner(agent, question)) as Answer | undefined)?.status;
  if (await ask()) return;
  await command(client, agent, { command: "expect" });
  for (const end = Date.now() + LOADING_MS; Date.now() < end; await setTimeout(20)) if (await ask()) return;
  throw new SafepointError("bus_unreachable", `No worker has taken ${agent}, ${otherwise}. Try again.`);
}

/** Gives a secret straight to the owner of the agent that asks for it, by a way that nothing stores. */
export async function giveSecret(
  client: Client,
  agent: AgentKey,
  secret: { task: string; value: string },
): Promise<string> {
  const asker = (await client.inspect(agent)).status.questions?.find(({ id }) => id === secret.task)?.agent;
  const otherwise = "and a secret is never stored";
  await askWorker(client, asker ? keyOf(asker) : agent, { question: { secret }, otherwise });
  return secretReference(secret.task);
}

export async function query(
  client: Client,
  agent: AgentKey,
  asked: { plugin: Plugin<unknown>; name: string; body: Json },
): Promise<Json> {
  const { plugin, name, body } = asked;
  const { queries = {} } = plugin;
  if (!Object.hasOwn(queries, name))
    throw new SafepointError(
      "invalid_request",
      `The plugin ${plugin.name} has no query ${JSON.stringify(name)}.`,
    );
  const { records = [] } = await client.inspectWhole(agent, { records: plugin.name });
  try {
    return (await queries[name]?.(body, recordsIn(records, plugin))) ?? null;
  } catch (error) {
    throw asSafepointError(error, "hook_failed");
  }
}
