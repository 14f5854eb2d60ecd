// What agents write to each other. It all goes through the outbox, so a crash neither loses nor doubles it.

import { randomUUID } from "node:crypto";
import type { Lane } from "../../base/address.ts";
import { type Address, type AgentKey, keyOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import type { Json } from "../../base/json.ts";
import { writeJson } from "../../base/json.ts";
import type { Command } from "../../bus/command.ts";
import { AGENT_MESSAGE_ID, decodeBody } from "../../bus/envelope.ts";
import type { Call } from "../../machines/context.ts";
import { type AgentEvent, textOf } from "../../machines/event.ts";
import type { OutboxMessage } from "../../machines/journal/commit.ts";
import { isBackground } from "../../machines/open-events.ts";
import type { Effects } from "../../machines/step.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError } from "../agent/agent.ts";
import { resolveOption } from "../dynamic-options.ts";

/** However it is escaped, so much fits in one NATS message. */
export const MESSAGE_CHARS = 150_000;

/** Returns content as it will arrive, or throws if it could not. */
export function checkMessage(content: unknown): Json {
  const body = writeJson({ content, task: "any" });
  const decoded = decodeBody(Buffer.from(body), { lane: "input", id: "" });
  if ("problem" in decoded) throw new SafepointError("invalid_event", decoded.problem);
  const arrived = decoded.event.content ?? null;
  if (textOf(arrived).length <= MESSAGE_CHARS) return arrived;
  throw new SafepointError("invalid_event", `It is longer than ${MESSAGE_CHARS} characters.`);
}

function post(
  agent: Agent,
  message: { to: Address; id: string; lane?: Lane; spawns?: string; call?: Pick<Call, "id" | "remote"> },
  envelope: object,
): void {
  const { lane = "input", spawns, call } = message;
  const body = JSON.stringify({ source: { type: "agent", ...agent.address }, ...envelope });
  const trace = agent.observer?.traceFor(call?.id, call?.remote?.owner);
  agent.write({
    message: { to: keyOf(message.to), lane, id: AGENT_MESSAGE_ID + message.id, body, spawns, trace },
  });
}

export const commandTo = (to: AgentKey, id: string, command: Command): OutboxMessage => ({
  to,
  lane: "control",
  id,
  body: JSON.stringify(command),
});

function parentOf(agent: Agent, call: Call): AgentEvent["parent"] {
  const { parent } = agent.context();
  return parent
    ? { task: call.id, depth: parent.depth + 1, root: agent.ref().root }
    : { task: call.id, depth: 1 };
}

export function startChild(agent: Agent, { call, metadata }: Effects["startChild"]): void {
  const child = call.remote?.child;
  // In the source, where a worker of any release takes a field that it does not know.
  const notifies = agent.context().parent?.notifies || agent.plugins.all.some((plugin) => plugin.notifies);
  const source = {
    type: "agent",
    ...agent.address,
    ...(!isBackground(agent) && { forPerson: true }),
    ...(notifies && { notifies }),
  };
  const envelope = {
    source,
    content: child?.task,
    context: child?.context,
    metadata,
    parent: parentOf(agent, call),
  };
  if (child) post(agent, { to: child, id: `spawn:${call.id}`, spawns: call.id, call }, envelope);
}

/** It names the task as a spawn does, so a child that hears it first knows to refuse the spawn. */
export function haltChild(agent: Agent, call: Call, child: Address): void {
  post(
    agent,
    { to: child, lane: "interrupt", id: `halt:${call.id}`, call },
    { parent: parentOf(agent, call) },
  );
}

export const haltDescendant = (agent: Agent, to: Address): void =>
  post(agent, { to, lane: "interrupt", id: `halt:${randomUUID()}` }, {});

export function report(agent: Agent, { parent, status, content }: Effects["report"]): void {
  post(agent, { to: parent, id: `report:${parent.task}` }, { content, task: { id: parent.task, status } });
}

export function reportProgress(agent: Agent, text: string): void {
  const { parent } = agent.context();
  if (parent?.state !== "working") return;
  const envelope = { content: checkMessage(agent.secrets.mask(text)), task: parent.task, strategy: "record" };
  post(agent, { to: parent, id: `progress:${randomUUID()}` }, envelope);
}

export const peerName = ({ kind, name }: Address): string => `${kind}/${name}`;

/** The chains whose end has been reported, by the trajectory entry that brought their last message. */
const reportedChains = new WeakSet<object>();

/** Sends to the agent's parent, one of its children or one of its peers, and to no one else. */
export async function sendMessage(
  agent: Agent,
  {
    id,
    callId,
    to,
    content,
    checkLive,
  }: { id: string; callId: string; to: string; content: unknown; checkLive(): void },
): Promise<void> {
  const peers = await resolveOption(agent.definition, "peers", agent.ref);
  checkLive();
  const { parent, calls, hops } = agent.context();
  const routes = new Map<string, [Address, object]>(peers.map((peer) => [peerName(peer), [peer, {}]]));
  if (parent?.state === "working") routes.set("parent", [parent, { task: parent.task }]);
  for (const { id: task, phase, remote } of calls) {
    if (remote?.child && phase === "running") routes.set(task, [remote.child, { parent: { task } }]);
  }
  const route = routes.get(to.trim());
  if (!route) {
    const known = [...routes.keys()].join(", ") || "nobody";
    throw new SafepointError(
      "invalid_address",
      `You cannot reach ${JSON.stringify(to)}. You can reach: ${known}.`,
    );
  }
  if (hops >= agent.limits.hops) throw endChain(agent);
  post(
    agent,
    { to: route[0], id: `message:${id}`, call: { id: callId } },
    { content: checkMessage(content), hops: hops + 1, ...route[1] },
  );
}

function endChain(agent: Agent): SafepointError {
  const message = `Not sent: ${agent.limits.hops} messages between agents have led here, which is the limit (limits.hops).`;
  const chain = agent.trajectory.entries.findLast(({ type }) => type === "events") ?? agent;
  if (!reportedChains.has(chain)) agent.write({ output: { type: "error", code: "hop_limit", message } });
  reportedChains.add(chain);
  return new SafepointError("hop_limit", message);
}

export function reportUndeliverable(
  agent: Agent,
  { to, spawns }: OutboxMessage,
  error: SafepointError,
): void {
  if (spawns) agent.send({ type: "tool.done", id: spawns, status: "error", text: `Error: ${error.message}` });
  else emitError(agent, error, `A message to ${to} could not be delivered.`);
}
