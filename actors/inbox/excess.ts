// Events enter the trajectory with no model call to summarise them when a cancel has overtaken them, when they are
// only notes, and while turns fail. Their `input` outputs keep them whole, so the trajectory need not.

import { clip } from "../../base/text.ts";
import { type AgentEvent, type Route, textOf } from "../../machines/event.ts";
import { bytesIn } from "../../machines/size.ts";
import type { Agent } from "../agent/agent.ts";

const BYTES_PER_TOKEN = 4;
/** Enough to say what an event was. */
const GIST_CHARS = 500;
/** At this many times `queueBytes`, even the gists of halted events are too much. */
const MOST_EXCESS = 4;

/** How far the trajectory is over the model's window, in units of `queueBytes`. */
const excessOf = ({ trajectory, limits }: Agent): number =>
  ((trajectory.tokens - limits.contextTokens) * BYTES_PER_TOKEN) / limits.queueBytes;

/** Whether a halt is about to end the event anyway, and the trajectory has no room for any of it. */
export const isCrowdedOut = (agent: Agent, { strategy }: Route): boolean =>
  (strategy === "queue" || strategy === "parallel") &&
  agent.inbox.isOvertaken &&
  excessOf(agent) > MOST_EXCESS &&
  agent.context().ahead.some(({ id, mode }) => mode === "halt" && Number(id) > agent.inbox.cursor);

/** The event, or as much of it as the trajectory has room for. */
export function fitted(agent: Agent, event: AgentEvent, { strategy }: Route): AgentEvent {
  if (excessOf(agent) <= 1 || event.content === undefined) return event;
  const chars = agent.inbox.isOvertaken || strategy === "record" ? GIST_CHARS : agent.limits.resultChars;
  if (bytesIn(event) <= 2 * chars) return event;
  const cut = { ...event, content: clip(textOf(event.content), chars) };
  if (bytesIn(cut) <= 3 * chars) return cut;
  const attachments = event.attachments
    ?.filter((attachment) => "blob" in attachment)
    .map(({ name: _, ...attachment }) => attachment);
  const { context: _, attachments: __, ...rest } = cut;
  return { ...rest, source: { type: event.source.type }, ...(attachments?.length && { attachments }) };
}
