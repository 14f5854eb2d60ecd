// The buttons of approvals and questions, and what a press does.

import type { ActionEvent, CardElement } from "chat";
import { z } from "zod";
import type { AgentHandle } from "../../actors/index.ts";
import { addressSchema } from "../../base/address.ts";
import { hasCode, SafepointError } from "../../base/error.ts";
import { describeFailure } from "./failures.ts";
import { type ChatSender, isAmong } from "./options.ts";
import { type Session, senderOf, threadOf } from "./session.ts";

const PER_ROW = 3;
const NOTICE_MS = 3_600_000;

/** A button's id is short, for Telegram's 64 bytes, and leads to this. Slack misnames a direct chat's thread in a press. */
const targetSchema = z.object({
  agent: addressSchema,
  thread: z.string(),
  type: z.enum(["approval", "question"]),
  /** That of the call which waits. */
  id: z.string(),
});
export type Target = z.infer<typeof targetSchema>;

export const buttonKey = (token: string): string => `button:${token}`;

/** An approval's buttons, in the order of their numbers. */
export const DECISIONS = ["Approve", "Deny"];

export function cardOf(text: string, { token = "", labels = [] as readonly string[] } = {}): CardElement {
  const buttons = labels.map((label, index) => ({
    type: "button" as const,
    id: `sp:${token}:${index}`,
    label,
  }));
  const rows = Array.from({ length: Math.ceil(buttons.length / PER_ROW) }, (_, row) => ({
    type: "actions" as const,
    children: buttons.slice(row * PER_ROW, (row + 1) * PER_ROW),
  }));
  return { type: "card", children: [{ type: "text", content: text }, ...rows] };
}

/** Resolves once the press has taken effect, or its sender has been told why it has none. */
export async function press(session: Session, event: ActionEvent): Promise<void> {
  const [, token, number] = /^sp:([\w-]+):(\d+)$/.exec(event.actionId) ?? [];
  if (!token) return;
  const { adapter, user } = event;
  const target = targetSchema.safeParse(await session.state.get(buttonKey(token))).data;
  const thread = threadOf(adapter, target?.thread ?? event.threadId);
  const sender = senderOf(adapter, user);

  /** In private where the platform can, and once, so that nobody can make the bot flood a thread. */
  async function tell(text: string): Promise<void> {
    if (!(await session.state.setIfNotExists(`told:${token}:${sender.id}`, text, NOTICE_MS))) return;
    try {
      if (!(await adapter.postEphemeral?.(thread.id, user.userId, text)))
        await adapter.postMessage(thread.id, text);
    } catch (error) {
      session.link.report(new Error(`A notice could not be posted. ${describeFailure(error)}`));
    }
  }

  const closed = "That is no longer open.";
  if (!target) return tell(closed);
  const isApproval = target.type === "approval";
  if (!(await isAmong(isApproval ? session.approve : session.instruct, sender, thread)))
    return tell(`You may not ${isApproval ? "decide on" : "answer"} that.`);
  const agent = session.link.agent(target.agent.kind, target.agent.name);
  try {
    await (isApproval ? decide : answer)(agent, { id: target.id, choice: Number(number), sender });
  } catch (error) {
    if (!hasCode(error, "invalid_request")) throw error;
    await tell(closed);
  }
}

interface Press {
  id: string;
  choice: number;
  sender: ChatSender;
}

const decide = (agent: AgentHandle, { id, choice, sender }: Press): Promise<void> =>
  agent.approve({ callId: id, approved: choice === 0, by: `${sender.name} (${sender.id})`.slice(-256) });

async function answer(agent: AgentHandle, { id, choice }: Press): Promise<void> {
  const { questions } = await agent.status();
  const text = questions?.find((each) => each.id === id && !each.secret)?.options?.[choice];
  if (text === undefined) throw new SafepointError("invalid_request", "The question has ended.");
  await agent.answer({ id, text });
}
