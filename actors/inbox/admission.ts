import { addressSchema } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { clip } from "../../base/text.ts";
import type { StoredMessage } from "../../bus/bus.ts";
import type { DecodedEvent } from "../../bus/envelope.ts";
import { type CancelMode, cancelModeSchema } from "../../machines/context.ts";
import { type AgentEvent, isFirstParty, isFromWorld, type Route, textOf } from "../../machines/event.ts";
import { ARGUMENT_CHARS } from "../../machines/markers.ts";
import type { Outcome } from "../../machines/output.ts";
import { onlySetsMetadata, route } from "../../machines/routing.ts";
import { isQueueFull } from "../../machines/rules/queue.ts";
import type { ChartEvent } from "../../machines/step.ts";
import { answeredBy, asAnswer, withheld } from "../../machines/typed-answer.ts";
import type { Agent } from "../agent/agent.ts";
import { ensureCreated } from "../agent/agent.ts";
import { handleCommand, overtakes } from "./commands.ts";
import { check, decode } from "./decoding.ts";
import { fitted, isCrowdedOut } from "./excess.ts";
import type { Preview, Reader } from "./inbox.ts";

export const readerFor = (agent: Agent, fail: (error: unknown) => void): Reader => ({
  hasRoom: () => !isQueueFull(agent.context()),
  isPaused: () => agent.plugins.isAdmitting || agent.edits.isReading,
  isEnding: agent.isEnding,
  admit: (message) => admit(agent, message),
  preview: (message) => preview(agent, message),
  stretchBytes: agent.limits.queueBytes / 2,
  store: () => agent.journal.sync(),
  fail,
});

const settle = (agent: Agent, id: string, outcome: Outcome): void =>
  agent.write({ output: { type: "settled", id, ...outcome } });

const command = (agent: Agent, message: StoredMessage, options?: { early: boolean }): "pending" | undefined =>
  handleCommand(agent, message, { ...options, inject: (event) => prepareInjection(agent, event)() });

/** Turns an inbox message into events for the chart, or rejects it, or drops it as a repeat. */
function admit(agent: Agent, message: StoredMessage): "pending" | undefined {
  // The cursor has moved.
  agent.write();
  if (message.lane === "control") return command(agent, message);
  const decoded = decode(agent, message);
  const { id } = decoded;
  const ahead = aheadOf(agent, message);
  const again = ahead !== undefined;
  if (agent.restored.seen.has(id)) {
    // This halt settled when it overtook. It must still end the events that have been read since.
    if (ahead?.mode === "halt") agent.send({ type: "cancel", mode: "halt", again });
    return undefined;
  }
  if ("problem" in decoded) {
    settle(agent, id, { status: "rejected", text: decoded.problem });
    // Whatever its sender meant, it was urgent, so stop to be safe.
    if (message.lane === "interrupt") agent.send({ type: "cancel", mode: "halt", again });
    return undefined;
  }
  const answer = isAlwaysAdmitted(decoded.event)
    ? undefined
    : agent.plugins.admit(decoded.event, message.seq);
  if (answer === "pending") return answer;
  if (answer) settle(agent, id, { status: "rejected", text: agent.secrets.mask(answer.reject) });
  else accept(agent, stamped(agent, decoded, message), { ahead, receipt: message.seq });
  return undefined;
}

/** Adds what the bus knows of an event: when it was stored, and the sender's span. */
function stamped(
  { clock, observer }: Agent,
  decoded: DecodedEvent,
  message: Partial<StoredMessage> = {},
): DecodedEvent {
  const { sentAt = clock.now(), trace } = message;
  const { event } = decoded;
  return {
    ...decoded,
    event: {
      ...event,
      ...(isFromWorld(event) && { sentAt }),
      ...(observer?.isTracing && trace && { trace }),
    },
  };
}

/** No plugin may keep an agent from being halted, or break the link between a parent and its sub-agent. */
const isAlwaysAdmitted = (event: AgentEvent): boolean =>
  (event.content === undefined && !onlySetsMetadata(event)) ||
  event.parent !== undefined ||
  (event.task !== undefined && event.source.type === "agent");

/** Throws if the agent cannot take a plugin's event. Otherwise the result delivers it, as if through the inbox. */
export function prepareInjection(agent: Agent, given: DecodedEvent): () => void {
  // A turn that started now would outlast the delete.
  if (agent.isEnding() || agent.restored.seen.has(given.id)) return () => {};
  const { task, content } = given.event;
  if (task?.answered && agent.context().inquiries.some(({ id, via }) => id === task.id && via)) {
    const response = { text: agent.secrets.mask(textOf(content)) };
    return () => agent.send({ type: "inquiry.forward", id: task.id, response });
  }
  const checked = check(agent, given);
  if ("problem" in checked) throw new SafepointError("invalid_event", checked.problem);
  return () => accept(agent, stamped(agent, checked));
}

/** `ahead` is the route that the event had when it overtook a backlog. */
function accept(
  agent: Agent,
  decoded: DecodedEvent,
  { ahead, receipt }: { ahead?: Route; receipt?: number } = {},
): void {
  const { id, metadata } = decoded;
  const named = withTaskName(agent, decoded.event);
  const chosen = ahead ? { strategy: ahead.strategy, rule: ahead.rule } : routeNow(agent, named);
  const answered = answeredBy(named, chosen, agent.context());
  const [sent, question] = answered === "withheld" ? [withheld(named)] : [named, answered];
  const isDropped =
    sent.task && agent.context().calls.some((call) => call.id === sent.task?.id && call.dropped === "rewind");
  const marks = { ...(question && { question: question.id }), ...(isDropped && { dropped: true }) };
  agent.write({
    output: { type: "input", id, event: sent, ...chosen, ...marks, ...(receipt && { receipt }) },
  });
  const event = question ? withTaskName(agent, asAnswer(sent, question)) : sent;
  if (question?.agent)
    agent.send({ type: "inquiry.forward", id: question.id, response: { text: textOf(sent.content) } });
  if (event.parent?.depth && !agent.context().parent) {
    const { depth } = event.parent;
    agent.send({
      type: "adopted",
      parent: {
        ...addressSchema.parse(event.source),
        ...event.parent,
        depth,
        ...(event.source.notifies === true && { notifies: true }),
      },
    });
    // A halt may be right behind the spawn, and then the child must never start.
    agent.inbox.readFirst();
  }
  if (decoded.hadMetadata) {
    const problem = `The metadata of event ${id} was ignored: only the user, a supervisor and the system may set it.`;
    agent.write({ output: { type: "error", code: "invalid_event", message: problem } });
  }
  const isLeftOut = isCrowdedOut(agent, chosen);
  const patch = chosen.rule === "expired" || isLeftOut ? undefined : metadata;
  const isNeverRead = event.content === undefined || chosen.strategy === "ignore";
  // A new agent works for nobody else, and its `onCreate` needs the metadata.
  if (patch && !agent.context().created) agent.send({ type: "metadata", patch });
  else if (patch && !isNeverRead) agent.send({ type: "metadata", patch, whenRead: id });

  if (event.content !== undefined || chosen.rule === "metadata") ensureCreated(agent);

  withdrawIfAsked(agent, event, chosen);
  if (chosen.strategy === "ignore") settle(agent, id, { status: "answered", text: "" });
  else if (isLeftOut) settle(agent, id, { status: "interrupted", text: "" });
  // It may object to a call, and no router can tell.
  else if (answered === "withheld" && chosen.strategy === "queue")
    agent.send({ type: "queue", event, unrouted: true });
  else
    agent.send({
      ...toChartEvent(agent, fitted(agent, event, chosen), chosen),
      ...(ahead && { again: true }),
    });
  // After a halt, which ends the events before it, and so applies their metadata.
  if (patch && isNeverRead) agent.send({ type: "metadata", patch });
  // After the event, so that a child never seems to have nothing left to do.
  if (event.task && chosen.rule !== "expired") {
    agent.send({ type: "task.news", ...event.task, content: decoded.event.content ?? null });
  }
}

function withdrawIfAsked(agent: Agent, { withdraws }: AgentEvent, { rule }: Route): void {
  if (rule === "withdraw" && withdraws) agent.send({ type: "withdraw", id: withdraws });
}

const aheadOf = (agent: Agent, { seq }: StoredMessage) =>
  agent.context().ahead.find(({ id }) => id === String(seq));

/** Looks at a message that is still behind a backlog. If it will cancel the work, that is stopped now. */
function preview(agent: Agent, message: StoredMessage): Preview {
  if (message.lane === "control") {
    if (agent.isEnding()) return "none";
    command(agent, message, { early: true });
    return overtakes(agent, message) ? "cancel" : "none";
  }
  if (aheadOf(agent, message)) return "cancel";
  const decoded = decode(agent, message);
  if (agent.restored.seen.has(decoded.id) || ("problem" in decoded && message.lane !== "interrupt"))
    return "none";
  const event = "event" in decoded ? decoded.event : undefined;
  // Whatever the state is now, the agent will be busy with the backlog.
  const chosen: Route = event
    ? routeNow(agent, event, "thinking")
    : { strategy: "cancel", rule: "interrupt" };
  const effect = event ? toChartEvent(agent, event, chosen) : ({ type: "cancel", mode: "halt" } as const);
  // A tool that awaits a child holds up the turn, so the queue could never make room for the child's report.
  if (event?.task && chosen.strategy === "ignore")
    agent.send({ type: "task.news", ...event.task, content: event.content ?? null });
  if (agent.isEnding()) return "none";
  if (event) withdrawIfAsked(agent, event, chosen);
  if (event && (effect.type === "cancel" || chosen.rule === "router") && !mayOvertake(agent, event))
    return "none";
  if (effect.type !== "cancel") return chosen.rule === "router" ? "unrouted" : "none";
  const rank = (mode: CancelMode): number => cancelModeSchema.options.indexOf(mode);
  if (agent.context().ahead.every(({ mode }) => rank(mode) < rank(effect.mode))) {
    const { queue, limits } = agent.context();
    const isHeavy = queue.length < limits.queueSize && isQueueFull(agent.context());
    agent.observer?.on({ type: "overtaking", trace: message.trace });
    agent.send({
      type: "cancel",
      mode: effect.mode,
      sender: event,
      ahead: { id: String(message.seq), ...chosen },
    });
    // Hundreds of megabytes take long to read through, and the work has stopped now.
    if (
      isHeavy &&
      effect.mode === "halt" &&
      event &&
      !event.parent &&
      !("metadata" in decoded && decoded.metadata)
    ) {
      agent.write({ output: { type: "input", id: event.id, event, ...chosen, receipt: message.seq } });
      settle(agent, event.id, { status: "answered", text: "" });
    }
  }
  return "cancel";
}

/** The user's own interrupt stops the work before any plugin is asked. One from the world may turn out not to be for this agent. */
function mayOvertake({ plugins, write }: Agent, event: AgentEvent): boolean {
  if (isAlwaysAdmitted(event) || (isFirstParty(event) && !event.channel)) return true;
  // The plugin may change its records.
  write();
  return plugins.admitsAtOnce(event);
}

/** A task's news is shown to the model as its result would be: with the call's name and arguments, and no longer. */
function withTaskName(agent: Agent, event: AgentEvent): AgentEvent {
  const { task, content } = event;
  if (!task) return event;
  const call = agent.context().calls.find(({ id }) => id === task.id);
  const { resultChars } = agent.limits;
  const shown =
    !task.answered && textOf(content).length > resultChars ? clip(textOf(content), resultChars) : content;
  return {
    ...event,
    content: shown,
    task: { ...task, name: call?.name, arguments: call && clip(call.arguments, ARGUMENT_CHARS) },
  };
}

function routeNow(agent: Agent, event: AgentEvent, state = agent.state()): Route {
  return route(event, {
    state,
    context: agent.context(),
    now: agent.clock.now(),
    hasRouter: agent.definition.router !== false,
    hasTriage: agent.definition.triage,
    hasSettled: (id) => agent.restored.seen.settledAt(id) !== undefined,
  });
}

function toChartEvent({ clock, limits }: Agent, event: AgentEvent, { strategy, rule }: Route): ChartEvent {
  switch (strategy) {
    case "record":
    case "ignore":
      return {
        type: "record",
        event,
        note: {
          type: rule === "expired" || rule === "parked" ? rule : rule === "explicit" ? "recorded" : "quiet",
        },
      };
    case "queue": {
      if (rule === "triage")
        return { type: "hold", event, stage: rule, until: clock.now() + limits.routerMs };
      if (!event.waitMs || event.context?.priority === "urgent")
        return { type: "queue", event, awaitVerdict: rule === "router" };
      const until = Math.ceil(clock.now() + event.waitMs);
      return { type: "hold", event, stage: rule === "router" ? "routing" : "queued", until };
    }
    case "parallel":
      return { type: "parallel", event };
    default:
      return { type: "cancel", mode: event.content === undefined ? "halt" : strategy, event };
  }
}
