import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type AgentKey, keyOf } from "../../base/address.ts";
import { within } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import type { Feed } from "../../bus/feed.ts";
import type { Output } from "../../machines/output.ts";
import type { Client } from "./client.ts";
import { askWorker, command } from "./commands.ts";

/** A decision waits for the checks before the call, and for the router. Both have shorter limits by default. */
const DECIDING_MS = 60_000;

export const approvalSchema = z.strictObject({
  callId: z.string(),
  approved: z.boolean(),
  reason: z.string().max(2000).nullish(),
  by: z.string().max(256).nullish(),
});

type Decision = Extract<Output, { type: "decision" }>;

/** Resolves once the call has started or been denied, and only if this request did that. */
export async function approve(
  client: Client,
  agent: AgentKey,
  { callId, approved, reason, by }: z.infer<typeof approvalSchema>,
): Promise<void> {
  const refuse = (problem: string) => new SafepointError("invalid_request", `Call ${callId} ${problem}`);
  // It listens first, so a call that the status shows as waiting cannot end unheard.
  const feed = client.follow(agent, { deltas: false });
  try {
    const { calls } = (await client.inspectWhole(agent)).status;
    const call = calls.find(({ id, approval }) => id === callId && approval);
    if (!call) throw refuse("is not waiting for approval. It may have been decided, or interrupted.");
    for (const each of call.agent ? [agent, keyOf(call.agent)] : [agent])
      await askWorker(client, each, { otherwise: "so nothing was decided" });
    const id = randomUUID();
    const decider = { id, reason: reason ?? undefined, by: by ?? undefined };
    await command(client, agent, { command: "approve", callId, approved, ...decider });
    const decided = decisionOn(feed, callId);
    await within(DECIDING_MS, decided).then((inTime) => inTime || feed.abort());
    const decision = await decided;
    if (!decision) {
      const problem = `The decision on call ${callId} is stored, but has not taken effect yet. A decision output will tell the outcome.`;
      throw new SafepointError(client.isClosed ? "closed" : "bus_unreachable", problem);
    }
    if (decision.cause !== "decided") throw refuse(`was closed. ${decision.reason}`);
    if (decision.id !== id) throw refuse(`had already been ${decision.approved ? "approved" : "denied"}.`);
  } finally {
    feed.abort();
  }
}

async function decisionOn(feed: Feed, callId: string): Promise<Decision | undefined> {
  for await (const update of feed) if (update.type === "decision" && update.callId === callId) return update;
  return undefined;
}
