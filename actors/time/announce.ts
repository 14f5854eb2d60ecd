import { createHash, randomUUID } from "node:crypto";
import PQueue from "p-queue";
import { z } from "zod";
import { type AgentKey, keyOf } from "../../bus/address.ts";
import type { Client } from "../client/client.ts";
import { command } from "../client/commands.ts";
import type { AgentDefinition } from "../definition.ts";

const storedSchema = z.object({ text: z.string(), edition: z.int() });

/** A kind's schedules, heartbeat and address. Editions count up, so that in a deploy old workers give way to new ones. */
export type Declaration = z.infer<typeof storedSchema> & { isNew: boolean };

function textOf({ schedules = [], heartbeat, identity }: Partial<AgentDefinition>): string {
  // A function's source is all that shows a change in it. It may hold a secret, so only its hash is stored.
  const address =
    typeof identity === "function"
      ? createHash("sha256").update(String(identity)).digest("hex")
      : identity?.email;
  return JSON.stringify([schedules, heartbeat?.every, ...(address ? [address] : [])]);
}

export async function readDeclaration({ bus }: Client, definition: AgentDefinition): Promise<Declaration> {
  const stored = await bus.shared.get("schedules", definition.name);
  const last = stored === undefined ? { text: textOf({}), edition: 0 } : storedSchema.parse(stored);
  const text = textOf(definition);
  const isNew = text !== last.text;
  return { text, isNew, edition: last.edition + (isNew ? 1 : 0) };
}

/** An agent takes up its kind's declaration when it is loaded. So when that changes, each is woken once. */
export async function announce(
  client: Client,
  definition: AgentDefinition,
  { isNew, ...declared }: Declaration,
): Promise<void> {
  const { name: kind, schedules = [] } = definition;
  const named = schedules.flatMap(({ to }) => (to === undefined ? [] : keyOf({ kind, name: to })));
  for (const agent of named) await command(client, agent, { command: "create", id: randomUUID() });
  if (!isNew) return;
  const { edition } = declared;
  const wake = (agent: AgentKey) => () =>
    command(client, agent, { command: "follow", edition, id: randomUUID() });
  await new PQueue({ concurrency: 32 }).addAll(
    [...new Set([...named, ...(await client.bus.list(kind))])].map(wake),
  );
  await client.bus.shared.set("schedules", kind, declared);
}
