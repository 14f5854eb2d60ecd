import type { StoredContext } from "./context.ts";
import type { Entry } from "./entry.ts";
import type { AgentEvent } from "./event.ts";

export interface Conversation {
  context(): StoredContext;
  trajectory: { entries: readonly Entry[] };
}

/** The events at the trajectory's end, which no model call has had yet. */
export const newEventsIn = (entries: readonly Entry[]): AgentEvent[] =>
  entries
    .slice(entries.findLastIndex(({ type }) => type !== "events") + 1)
    .flatMap((entry) => (entry.type === "events" ? entry.items : []))
    .flatMap(({ event, note }) => (note ? [] : event));

/** The events that the model has been given and has yet to answer, but for any that a summary has replaced. */
export function openEvents({ context, trajectory: { entries } }: Conversation): AgentEvent[] {
  const ids = new Set(context().open.map(({ id }) => id));
  const events: AgentEvent[] = [];
  for (let index = entries.length - 1; index >= 0 && events.length < ids.size; index--) {
    const entry = entries[index];
    if (entry?.type === "events")
      events.push(...entry.items.flatMap(({ event }) => (ids.has(event.id) ? event : [])));
  }
  return events;
}

/** It is from a person, or is the task of a sub-agent that one waits for. */
const isPersons = ({ source, parent }: AgentEvent): boolean =>
  source.type === "user" || (parent !== undefined && source.forPerson === true);

/** Whether no person waits for the main turn. A sub-agent's report belongs to the newest request before it. */
export function isBackground(agent: Conversation): boolean {
  const open = openEvents(agent);
  if (open.some(isPersons)) return false;
  if (open.length === 0 || !open.every(({ task, source }) => task && source.type === "agent")) return true;
  const requestsIn = (entry: Entry | undefined): AgentEvent[] =>
    entry?.type === "events"
      ? entry.items.flatMap(({ event }) => (event.task || event.call ? [] : event))
      : [];
  return !requestsIn(agent.trajectory.entries.findLast((entry) => requestsIn(entry).length > 0)).some(
    isPersons,
  );
}
