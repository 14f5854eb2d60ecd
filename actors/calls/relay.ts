// Carries a sub-agent's approvals and questions up its tree, and the person's responses down.

import { randomUUID } from "node:crypto";
import { type Address, keyOf } from "../../base/address.ts";
import type { Command } from "../../bus/command.ts";
import { AGENT_MESSAGE_ID } from "../../bus/envelope.ts";
import type { Relay } from "../../machines/relay.ts";
import type { Effects } from "../../machines/step.ts";
import type { Agent } from "../agent/agent.ts";
import { commandTo, haltDescendant } from "./agent-messages.ts";

const post = (agent: Agent, to: Address, command: Command): void =>
  agent.write({ message: commandTo(keyOf(to), AGENT_MESSAGE_ID + randomUUID(), command) });

export function relay(agent: Agent, news: Relay): void {
  const { address, clock } = agent;
  const { parent } = agent.context();
  if (!parent) return;
  const stamped = news.type === "work" ? { at: clock.now(), ...news } : news;
  post(agent, parent, {
    command: "relay",
    child: address,
    news: { ...stamped, agent: news.agent ?? address },
  });
}

export const respond = (agent: Agent, { to, id, response }: Effects["respond"]): void =>
  post(
    agent,
    to,
    "text" in response
      ? { command: "reply", id, ...response }
      : { command: "approve", callId: id, approved: response.approved, ...response.decider },
  );

/** A command that overtakes a backlog comes again in its turn, so each `seq` is taken once. */
export function receiveRelay(
  agent: Agent,
  { child, news }: Extract<Command, { command: "relay" }>,
  seq: number,
): void {
  if (seq <= agent.context().relayed || !agent.restored.children.has(keyOf(child))) return;
  const from = { child, seq, now: agent.clock.now() };
  // The work began before the last halt, and news of it was still on its way.
  if (news.type === "work" && news.working && news.agent && (news.at ?? 0) < agent.haltedAt) {
    haltDescendant(agent, news.agent);
    agent.send({ type: "relay", news: { ...news, working: false }, from });
  } else agent.send({ type: "relay", news, from });
}
