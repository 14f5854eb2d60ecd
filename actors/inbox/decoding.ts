// Turns an inbox message into an event that this agent may take, with its secrets masked, or says what is wrong with it.

import { addressSchema, exactAddressOf, keyOf } from "../../base/address.ts";
import { messageOf } from "../../base/error.ts";
import { idOf, type StoredMessage } from "../../bus/bus.ts";
import {
  AGENT_MESSAGE_ID,
  CHANNEL_MESSAGE_ID,
  type Decoded,
  decodeBody,
  tooLarge,
} from "../../bus/envelope.ts";
import { type AgentEvent, isFirstParty } from "../../machines/event.ts";
import { problemWithMetadata } from "../../machines/metadata-check.ts";
import { onlySetsMetadata, refusalOf } from "../../machines/routing.ts";
import type { Agent } from "../agent/agent.ts";
import { childName } from "../calls/children.ts";

export function decode(agent: Agent, message: StoredMessage): Decoded {
  const { body, lane } = message;
  const id = idOf(message);
  const { eventBytes } = agent.limits;
  const fromAgent = id.startsWith(AGENT_MESSAGE_ID);
  if (body.length > eventBytes && !fromAgent) return { id, problem: tooLarge(body.length, eventBytes) };
  return check(agent, decodeBody(body, { lane, id }), { fromChannel: id.startsWith(CHANNEL_MESSAGE_ID) });
}

export function check(agent: Agent, given: Decoded, { fromChannel = false } = {}): Decoded {
  const decoded = maskSecrets(agent, given);
  const context = agent.context();
  const event = "event" in decoded ? decoded.event : undefined;
  const problem = checkSender(agent, event) ?? (event && refusalOf(event, context));
  if (problem) return { id: decoded.id, problem };
  if ("problem" in decoded) return decoded;

  const { id, metadata } = decoded;
  const refuse = (why: string): Decoded => ({
    id,
    problem: agent.secrets.mask(`Bad envelope. metadata: ${why}`),
  });
  const patch = fromChannel || isFirstParty(decoded.event) ? metadata : undefined;
  if (!patch && onlySetsMetadata(decoded.event))
    return refuse("only the user, a supervisor and the system may set it.");
  // A sub-agent takes its parent's as it is. A first event must bring what the schema requires.
  const isFirst = !context.created && decoded.event.content !== undefined;
  const { metadata: schema } = agent.definition;
  if (!decoded.event.parent && (patch || (isFirst && schema))) {
    const why = problemWithMetadata(context, {
      patch: patch ?? {},
      bytes: agent.limits.metadataBytes,
      schema,
    });
    if (why) return refuse(why);
  }
  return patch === metadata ? decoded : { id, event: decoded.event, hadMetadata: true };
}

/** Whoever a secret was given to may well repeat it. */
function maskSecrets({ secrets }: Agent, decoded: Decoded): Decoded {
  if (!("event" in decoded)) return { ...decoded, problem: secrets.mask(decoded.problem) };
  const { content, context } = decoded.event;
  const masked = {
    ...(content !== undefined && { content: secrets.maskJson(content, { keys: true }) }),
    ...(context && { context: secrets.maskJson(context, { keys: true }) }),
  };
  return { ...decoded, event: { ...decoded.event, ...masked } };
}

function checkSender(agent: Agent, event: AgentEvent | undefined): string | undefined {
  const { key, address } = agent;
  try {
    // Two spellings of one name would be two agents that their tools cannot tell apart.
    exactAddressOf(key);
    if (!event?.parent) return undefined;
    const parent = addressSchema.parse(event.source);
    keyOf(parent);
    return address.name === childName(parent, event.parent.task)
      ? undefined
      : "The sender is not this agent's parent.";
  } catch (error) {
    return messageOf(error);
  }
}
