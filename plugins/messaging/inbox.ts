// The in-app inbox. Each message is a record, which has a time while its delivery is under way.

import type { z } from "zod";
import type { AgentStatus, Plugin, PluginAgent } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import { inboxItemSchema, messageDraftSchema } from "../../base/inbox-item.ts";
import type { Json } from "../../base/json.ts";
import { explain } from "../../base/validation.ts";

export type InboxAgent = PluginAgent<InboxItem>;
export type MessageDraft = z.output<typeof messageDraftSchema>;

/** Enough of the plugin to read its records from a handle or another plugin. */
export const inbox: Plugin<InboxItem> = {
  name: "message",
  schema: inboxItemSchema,
  queries: { inbox: (_, records) => records.map(({ data }) => data as Json) },
};

export const isoNow = (agent: InboxAgent): string => new Date(agent.now()).toISOString();

/** The id of a message about an approval is this, and that of the call. */
export const APPROVAL_ID = "approval-";

/** A question that format 1 stored shows only as a task. */
export const awaitsAnswer = ({ questions = [], tasks }: AgentStatus, id: string): boolean =>
  questions.some((question) => question.id === id) ||
  tasks.some((task) => task.id === id && task.state === "running");

/** Whether it asks for an answer or an approval. */
export const isPrompt = ({ id, question }: InboxItem): boolean =>
  question !== undefined || id.startsWith(APPROVAL_ID);

export function isOpenPrompt(agent: InboxAgent, item: InboxItem): boolean {
  if (!isPrompt(item)) return false;
  const status = agent.status();
  return item.question
    ? awaitsAnswer(status, item.id)
    : status.calls.some(({ id, approval }) => approval && APPROVAL_ID + id === item.id);
}

/** Checks a message while its writer can still correct it. */
export async function readDraft(agent: InboxAgent, message: unknown): Promise<MessageDraft> {
  const { data, error } = messageDraftSchema.safeParse(agent.mask(message));
  if (!data) throw new SafepointError("invalid_request", `Bad message. ${explain(error)}`);
  for (const each of data.attachments ?? []) {
    if ("blob" in each && !(await agent.open(each)))
      throw new SafepointError(
        "invalid_request",
        `There is no attachment ${JSON.stringify(each)}. Give its blob exactly as you saw it.`,
      );
  }
  return data;
}

/** Puts a message in the inbox, and starts its delivery. With an id that is there already, it does nothing. */
export function tell(agent: InboxAgent, id: string, draft: MessageDraft & Pick<InboxItem, "agent">): void {
  const { records, limits } = agent;
  const items = records.list();
  if (items.some(({ data }) => data.id === id)) return;
  const done = items.filter(({ at, data }) => at === undefined && !isOpenPrompt(agent, data));
  for (const old of done.slice(0, Math.max(items.length + 1 - limits.inboxItems, 0))) records.delete(old.id);
  const data: InboxItem = { ...draft, id, at: isoNow(agent), state: "sent", deliveries: [] };
  records.put({ id: `message:${id}`, at: agent.now(), data });
  agent.emit({ type: "outgoing", message: data });
}

/** Changes a message, and tells listeners. Its delivery finds the change at its next step. */
export function change(
  agent: InboxAgent,
  id: string,
  changes: (item: InboxItem) => Partial<InboxItem>,
): void {
  const record = agent.records.get(`message:${id}`);
  if (!record) return;
  const data = { ...record.data, ...changes(record.data) };
  if (JSON.stringify(data) === JSON.stringify(record.data)) return;
  agent.records.put({ ...record, data });
  agent.emit({ type: "outgoing", message: data });
}

export function mark(agent: InboxAgent, id: string, state: "delivered" | "read"): void {
  change(agent, id, (item) => (item.state === "read" ? {} : { state }));
}
