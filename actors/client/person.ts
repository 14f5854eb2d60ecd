// What a person does through their app: approve a call, read a message, answer a question.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { AgentKey } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import { secretReference } from "../agent/secrets.ts";
import type { Answer } from "../agent/status.ts";
import type { Client } from "./client.ts";
import { command } from "./commands.ts";

const WAKING_MS = 10_000;

export const approvalSchema = z.strictObject({
  callId: z.string(),
  approved: z.boolean(),
  reason: z.string().max(2000).optional(),
});
export const markSchema = z.strictObject({
  id: z.string(),
  state: z.enum(["delivered", "read"]).default("read"),
});
export const answerSchema = z.strictObject({ id: z.string(), text: z.string().trim().min(1).max(20_000) });

const refuse = (problem: string): never => {
  throw new SafepointError("invalid_request", problem);
};

export const inboxOf = async (client: Client, agent: AgentKey): Promise<InboxItem[]> =>
  (await client.inspectWhole(agent, { inbox: true })).inbox ?? [];

export async function approve(
  client: Client,
  agent: AgentKey,
  decision: z.infer<typeof approvalSchema>,
): Promise<void> {
  const { calls } = (await client.inspectWhole(agent)).status;
  if (!calls.some(({ id, approval }) => id === decision.callId && approval)) {
    refuse(`Call ${decision.callId} is not waiting for approval. It may have been decided, or interrupted.`);
  }
  await command(client, agent, { command: "approve", ...decision, id: randomUUID() });
}

export const markMessage = (
  client: Client,
  agent: AgentKey,
  { id, state }: z.infer<typeof markSchema>,
): Promise<void> => command(client, agent, { command: "mark", message: id, state, id: randomUUID() });

export async function answer(
  client: Client,
  agent: AgentKey,
  { id, text }: z.infer<typeof answerSchema>,
): Promise<void> {
  const { status, inbox = [] } = await client.inspectWhole(agent, { inbox: true });
  const question = inbox.find((item) => item.id === id)?.question;
  if (!question || !status.tasks.some((task) => task.id === id && task.state === "running")) {
    return refuse(`Message ${id} is not a question that waits for an answer. Its time may have run out.`);
  }
  if (question.secret) await handOver(client, agent, { task: id, value: text });
  await command(client, agent, {
    command: "answer",
    message: id,
    text: question.secret ? secretReference(id) : text,
    id: `answer:${id}`,
  });
}

/** Gives a secret straight to the agent's owner, by a way that nothing stores. */
async function handOver(
  client: Client,
  agent: AgentKey,
  secret: { task: string; value: string },
): Promise<void> {
  await command(client, agent, { command: "expect", id: randomUUID() });
  for (const end = Date.now() + WAKING_MS; Date.now() < end; await sleep(20)) {
    if (((await client.bus.askOwner(agent, { secret })) as Answer | undefined)?.status) return;
  }
  throw new SafepointError(
    "bus_unreachable",
    "No worker has taken the agent, and a secret is never stored. Try again.",
  );
}
