import { isDeepStrictEqual } from "node:util";
import { addressSchema, keyOf } from "../../base/address.ts";
import { messageOf } from "../../base/error.ts";
import { clip } from "../../base/text.ts";
import type { StoredMessage } from "../../bus/bus.ts";
import { type Decoded, decodeBody } from "../../bus/envelope.ts";
import { type CancelMode, cancelModeSchema } from "../../machines/context.ts";
import { type AgentEvent, isFirstParty, type Metadata, type Route, textOf } from "../../machines/event.ts";
import { refusalOf, route } from "../../machines/routing.ts";
import { isQueueFull } from "../../machines/rules/queue.ts";
import type { ChartEvent } from "../../machines/step.ts";
import { followIdentity } from "../../plugins/identity/addresses.ts";
import { isSubscribed, stillSubscribed } from "../../plugins/subscriptions/subscriptions.ts";
import type { Agent } from "../agent/agent.ts";
import { AGENT_MESSAGE_ID } from "../calls/agent-messages.ts";
import { childName } from "../calls/children.ts";
import { handleCommand, welcome } from "./commands.ts";
import { fitted, isCrowdedOut } from "./excess.ts";
import type { Preview } from "./inbox.ts";

/** Turns an inbox message into events for the chart, or rejects it, or drops it as a repeat. */
export function admit(agent: Agent, message: StoredMessage): void {
  const { journal } = agent;
  journal.touch();
  if (message.lane === "control") {
    handleCommand(agent, message);
    return;
  }
  const decoded = decode(agent, message);
  const { id } = decoded;
  const ahead = aheadOf(agent, message);
  const again = ahead !== undefined;
  if (agent.seen.has(id)) {
    // It was answered as it overtook, and has yet to end the events that have been read since.
    if (ahead?.mode === "halt") agent.send({ type: "cancel", mode: "halt", again });
    return;
  }
  if ("problem" in decoded) {
    journal.publish({ type: "settled", id, status: "rejected", text: decoded.problem });
    // Whatever its sender meant, it was urgent, and stopping is the safe reading.
    if (message.lane === "interrupt") agent.send({ type: "cancel", mode: "halt", again });
    return;
  }
  const misdirected = whyMisdirected(agent, message, decoded.event);
  if (misdirected) {
    journal.publish({ type: "settled", id, status: "rejected", text: misdirected });
    return;
  }
  const { metadata } = decoded;
  const trace = agent.observer?.isTracing && message.trace;
  const event = withTaskName(agent, trace ? { ...decoded.event, trace } : decoded.event);
  const chosen = ahead ? { strategy: ahead.strategy, rule: ahead.rule } : routeNow(agent, event);
  journal.publish({ type: "input", id, event, ...chosen });
  if (event.parent?.depth && !agent.context().parent) {
    const { depth } = event.parent;
    agent.send({ type: "adopted", parent: { ...addressSchema.parse(event.source), ...event.parent, depth } });
    // A halt may be right behind the spawn, and then the child must never start.
    agent.inbox.readFirst();
  }
  if (metadata && !isFirstParty(event)) {
    const problem = `The metadata of event ${id} was ignored: only the user, a supervisor and the system may set it.`;
    journal.publish({ type: "error", code: "invalid_event", message: problem });
  } else if (metadata && chosen.rule !== "expired") setMetadata(agent, metadata);

  if (event.content !== undefined) welcome(agent);

  if (chosen.strategy === "ignore") journal.publish({ type: "settled", id, status: "answered", text: "" });
  else if (isCrowdedOut(agent, chosen))
    journal.publish({ type: "settled", id, status: "interrupted", text: "" });
  else agent.send({ ...toChartEvent(fitted(agent, event, chosen), chosen), ...(again && { again }) });
  // After the event, so that a child never seems to have nothing left to do.
  if (event.task && chosen.rule !== "expired") {
    agent.send({ type: "task.news", ...event.task, content: decoded.event.content ?? null });
  }
}

const aheadOf = (agent: Agent, { seq }: StoredMessage) =>
  agent.context().ahead.find(({ id }) => id === String(seq));

/** A channel finds agents in a directory, which may be behind. */
function whyMisdirected(agent: Agent, message: StoredMessage, event: AgentEvent): string | undefined {
  if (event.addressedTo) return agent.addressCheck.refusalOf(message, event.addressedTo);
  if (event.subscribed && !stillSubscribed(agent, event.channel ?? ""))
    return "The agent is not subscribed to that channel.";
  return undefined;
}

function setMetadata(agent: Agent, metadata: Metadata): void {
  const before = agent.context().metadata;
  agent.send({ type: "metadata", metadata });
  if (agent.definition.identity && !isDeepStrictEqual(before, metadata)) followIdentity(agent);
}

/** Looks at a message that is still behind a backlog. If it will cancel the work, that is stopped now. */
export function preview(agent: Agent, message: StoredMessage): Preview {
  if (message.lane === "control") {
    if (!agent.isEnding()) handleCommand(agent, message, { early: true });
    return "none";
  }
  if (aheadOf(agent, message)) return "cancel";
  const decoded = decode(agent, message);
  if (agent.seen.has(decoded.id) || ("problem" in decoded && message.lane !== "interrupt")) return "none";
  const event = "event" in decoded ? decoded.event : undefined;
  if (event?.subscribed && !isSubscribed(agent, event.channel ?? "")) return "none";
  // It may turn out not to be for this agent.
  if (event?.addressedTo) return "none";
  // Whatever the state is now, the agent will be busy with the backlog.
  const chosen: Route = event
    ? routeNow(agent, event, "thinking")
    : { strategy: "cancel", rule: "interrupt" };
  const effect = event ? toChartEvent(event, chosen) : ({ type: "cancel", mode: "halt" } as const);
  // A tool that awaits a child holds up the turn, so the queue could never make room for the child's report.
  if (event?.task && chosen.strategy === "ignore") {
    agent.send({ type: "task.news", ...event.task, content: event.content ?? null });
    agent.journal.touch();
  }
  if (agent.isEnding()) return "none";
  if (effect.type !== "cancel") return chosen.rule === "router" ? "unjudged" : "none";
  const rank = (mode: CancelMode): number => cancelModeSchema.options.indexOf(mode);
  if (agent.context().ahead.every(({ mode }) => rank(mode) < rank(effect.mode))) {
    const { queue, limits } = agent.context();
    const isHeavy = queue.length < limits.queueSize && isQueueFull(agent.context());
    agent.observer?.overtake(message.trace);
    agent.send({ type: "cancel", mode: effect.mode, ahead: { id: String(message.seq), ...chosen } });
    // Hundreds of megabytes take long to read through, and the work has stopped now.
    if (
      isHeavy &&
      effect.mode === "halt" &&
      event &&
      !event.parent &&
      !("metadata" in decoded && decoded.metadata)
    ) {
      agent.journal.publish({ type: "input", id: event.id, event, ...chosen });
      agent.journal.publish({ type: "settled", id: event.id, status: "answered", text: "" });
    }
  }
  return "cancel";
}

/** Takes an event that the runtime itself has for the agent, as if it had come through the inbox. */
export function inject(agent: Agent, event: AgentEvent): void {
  // A turn that started now would outlast the delete.
  if (agent.isEnding()) return;
  const chosen = routeNow(agent, event);
  agent.journal.publish({ type: "input", id: event.id, event, ...chosen });
  agent.send(toChartEvent(event, chosen));
}

/** The `metadata` of what it returns is the whole of the agent's, with the event's merged in. */
function decode(agent: Agent, { body, lane, seq, id = `inbox:${seq}` }: StoredMessage): Decoded {
  const { eventBytes, metadataBytes } = agent.limits;
  const fromAgent = id.startsWith(AGENT_MESSAGE_ID);
  if (body.length > eventBytes && !fromAgent) return { id, problem: tooLarge(body.length, eventBytes) };
  const decoded = maskSecrets(agent, decodeBody(body, { lane, id }));
  const event = "event" in decoded ? decoded.event : undefined;
  const problem = checkSender(agent, event) ?? (event && refusalOf(event, agent.context()));
  if (problem) return { id: decoded.id, problem };
  if ("problem" in decoded || !decoded.metadata) return decoded;

  const merged = Object.entries({ ...agent.context().metadata, ...decoded.metadata });
  const metadata: Metadata = Object.fromEntries(merged.filter(([, value]) => value !== null));
  if (fromAgent || Buffer.byteLength(JSON.stringify(metadata)) <= metadataBytes)
    return { ...decoded, metadata };
  return {
    id: decoded.id,
    problem: `Bad envelope. metadata: over ${metadataBytes} bytes (limits.metadataBytes).`,
  };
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

export const tooLarge = (bytes: number, limit: number): string =>
  `The event takes ${bytes} bytes, and the limit is ${limit} (limits.eventBytes). Send large data as an attachment.`;

function checkSender(agent: Agent, event: AgentEvent | undefined): string | undefined {
  const { key, address } = agent;
  try {
    // Two spellings of one name would be two agents that their tools cannot tell apart.
    const right = keyOf(address);
    if (right !== key) return `The agent's name is not encoded as it must be. Write it as ${right}.`;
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

/** A task's news is shown to the model as its result would be: with the tool's name, and no longer. */
function withTaskName(agent: Agent, event: AgentEvent): AgentEvent {
  const { task, content } = event;
  if (!task) return event;
  const name = agent.context().calls.find(({ id }) => id === task.id)?.name;
  const { resultChars } = agent.limits;
  const shown = textOf(content).length > resultChars ? clip(textOf(content), resultChars) : content;
  return { ...event, content: shown, task: { ...task, name } };
}

function routeNow(agent: Agent, event: AgentEvent, state = agent.actor.getSnapshot().value): Route {
  return route(event, {
    state,
    context: agent.context(),
    now: agent.clock.now(),
    hasRouter: agent.definition.router !== false,
    hasSettled: (id) => agent.seen.settledAt(id) !== undefined,
  });
}

function toChartEvent(event: AgentEvent, { strategy, rule }: Route): ChartEvent {
  switch (strategy) {
    case "record":
    case "ignore":
      return {
        type: "record",
        event,
        note: { type: rule === "expired" || rule === "parked" ? rule : "quiet" },
      };
    case "queue":
      return { type: "queue", event, awaitVerdict: rule === "router" };
    case "parallel":
      return { type: "parallel", event };
    default:
      return { type: "cancel", mode: event.content === undefined ? "halt" : strategy, event };
  }
}
