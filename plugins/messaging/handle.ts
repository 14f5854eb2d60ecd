// What a person does through their app: read a message, or answer a question.

import { z } from "zod";
import type { AgentHandle } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import { readRequest } from "../../base/validation.ts";
import { awaitsAnswer, inbox } from "./inbox.ts";

declare module "../../actors/index.ts" {
  interface AgentHandle {
    /** The in-app inbox: the agent's newest `limits.inboxItems` messages to its person, oldest first. */
    inbox(): Promise<InboxItem[]>;
    /** Moves a message's state forward, by default to `read`, which ends its delivery on every transport. */
    mark(receipt: { id: string; state?: "delivered" | "read" }): Promise<void>;
    /** Answers a question in the inbox, a sub-agent's too. A secret answer goes to the agent's worker, and is never stored. */
    answer(answer: { id: string; text: string }): Promise<void>;
  }
}

export const markSchema = z.strictObject({
  id: z.string(),
  state: z.enum(["delivered", "read"]).default("read"),
});

export const answerSchema = z.strictObject({ id: z.string(), text: z.string().trim().min(1).max(20_000) });

export const withMessaging = (handle: AgentHandle): AgentHandle => ({
  ...handle,
  inbox: () => inboxOf(handle),
  async mark(receipt) {
    const { id, state } = readRequest(markSchema, receipt);
    await handle.command(inbox, "mark", { message: id, state });
  },
  async answer(given) {
    const { id, text } = readRequest(answerSchema, given);
    const [status, items] = await Promise.all([handle.status(), inboxOf(handle)]);
    const question = items.find((item) => item.id === id)?.question;
    if (!question || !awaitsAnswer(status, id))
      throw new SafepointError(
        "invalid_request",
        `Message ${id} is not a question that waits for an answer. Its time may have run out.`,
      );
    await handle.command(inbox, "answer", {
      message: id,
      text: question.secret ? await handle.keepSecret({ id, value: text }) : text,
    });
  },
});

const inboxOf = async (handle: AgentHandle): Promise<InboxItem[]> =>
  (await handle.query(inbox, "inbox")) as InboxItem[];

/** The same for plain clients. */
export const MESSAGING_REQUESTS = {
  inbox: (handle: AgentHandle) => handle.inbox(),
  mark: (handle: AgentHandle, receipt: z.input<typeof markSchema>) => handle.mark(receipt),
  answer: (handle: AgentHandle, answer: z.input<typeof answerSchema>) => handle.answer(answer),
};
