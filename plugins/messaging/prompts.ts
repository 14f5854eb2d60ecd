// Puts approvals, and the questions of sub-agents, in the in-app inbox.

import type { Address, Plugin } from "../../actors/index.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import { clip } from "../../base/text.ts";
import { APPROVAL_ID, change, type InboxAgent, mark, tell } from "./inbox.ts";

const nameOf = ({ kind, name }: Address): string => `${kind} (${name})`;

/** A sub-agent's message leaves the inbox, unless the person has read it. */
function withdraw(agent: InboxAgent, id: string): void {
  const record = agent.records.get(`message:${id}`);
  if (record?.data.agent && record.data.state !== "read") agent.records.delete(record.id);
}

export const promptListeners = (hasMessaging: boolean): Plugin<InboxItem>["on"] => ({
  approval({ callId, name, reason, agent: asker }, agent) {
    if (!hasMessaging && !asker) return;
    const text = `Your approval is needed for ${name}${asker ? `, by ${nameOf(asker)}` : ""}. ${reason}`;
    tell(agent, APPROVAL_ID + callId, {
      text: clip(text, 19_000),
      urgency: "normal",
      ...(asker && { agent: asker }),
    });
  },
  ...(hasMessaging && {
    input({ question }, agent) {
      if (question) mark(agent, question, "read");
    },
  }),
  decision: ({ callId }, agent) => withdraw(agent, APPROVAL_ID + callId),
  questionAsked: ({ question: { id, text, urgency, agent: asker, ...question } }, agent) =>
    tell(agent, id, { text, urgency, question, agent: asker }),
  questionEnded({ question: { id } }, agent) {
    change(agent, id, () => ({ ended: true }));
    withdraw(agent, id);
  },
});
