import type { Entry } from "../../machines/entry.ts";
import { itemWithHeard, withHeard } from "../../machines/heard.ts";
import type { Agent } from "../agent/agent.ts";

/** Tells the model that only so much of a message has reached the person. Returns whether it has that message. */
export function noteHeard(
  agent: Agent,
  { messageId: id, chars }: { messageId: string; chars: number },
): boolean {
  const { trajectory, thinking, context } = agent;
  if ([...thinking.drafts].some(({ messageId }) => messageId === id)) {
    thinking.heard.set(id, chars);
    return true;
  }
  const [unread] = context().queue.flatMap((item) => itemWithHeard(item, { id, chars }) ?? []);
  if (unread) agent.send({ type: "record", ...unread });
  else if (trajectory.entries.some((entry) => withHeard(entry, { id, chars })))
    agent.write({ entry: { type: "heard", id, chars } });
  else return trajectory.entries.some((entry) => "id" in entry && entry.id === id);
  agent.write({ output: { type: "heard", messageId: id, chars } });
  return true;
}

/** Stores what was heard of a side answer while it streamed, since the answer may wait long in the queue. */
export function applyHeard(agent: Agent, messageId: string): void {
  const chars = agent.thinking.heard.get(messageId);
  agent.thinking.heard.delete(messageId);
  if (chars !== undefined) noteHeard(agent, { messageId, chars });
}

/** Adds an entry to the trajectory, with what is already known of how much of it was heard. */
export function appendEntry(agent: Agent, entry: Entry): void {
  let known = entry;
  for (const [id, chars] of agent.thinking.heard) {
    const shortened = withHeard(known, { id, chars });
    if (!shortened) continue;
    known = shortened;
    agent.thinking.heard.delete(id);
    agent.write({ output: { type: "heard", messageId: id, chars } });
  }
  agent.write({ entry: known });
}
