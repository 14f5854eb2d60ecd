// What a run asks of the agent, and when it is over.

import type { AgentHandle } from "../../actors/index.ts";
import { submit } from "../front-end/actions.ts";
import { type Conversation, isUnsettled } from "../front-end/conversation.ts";
import { type FrontEndOptions, Refusal } from "../front-end/http.ts";
import type { AssistantMessage } from "../front-end/messages.ts";
import { type Reply, type ReplyRef, replyOf } from "../front-end/reply.ts";
import { isOpen } from "../front-end/tool-card.ts";
import { NOT_ANSWERED } from "../front-end/wording.ts";
import { type Input, readUserMessage, type UserInput } from "./input.ts";
import { resume } from "./interrupts.ts";
import { cardsOf } from "./messages.ts";

export interface Run {
  /** The conversation before the run did anything. */
  before: Conversation;
  action: Input["forwardedProps"]["safepoint"];
  /** The reply to its message, if it has one. */
  reply?: ReplyRef | undefined;
  /** The approvals and questions that it has settled. */
  resumed: readonly string[];
}

/** Stores all that the input asks for. From then on the work does not depend on the connection. */
export async function startRun(
  agent: AgentHandle,
  { input, before }: { input: Input; before: Conversation },
  options: FrontEndOptions,
): Promise<Run> {
  const action = input.forwardedProps.safepoint;
  if (action === "stop") {
    await agent.interrupt();
    return { before, action, resumed: [] };
  }
  const messages = action === "follow" ? [] : (input.messages ?? []);
  const last = messages.findLast(({ role }) =>
    action === "regenerate" ? role === "user" : ["user", "assistant", "tool"].includes(role),
  );
  const given = last?.role === "user" ? readUserMessage(last) : undefined;
  if (action === "regenerate" && !given) throw new Refusal(400, "There is no message to answer again.");
  const resumed = await resume(agent, input.resume ?? []);
  const mode = given && (action === "regenerate" ? action : modeOf(given, before));
  const reply = given && mode ? await submit(agent, { ...given, mode }, options) : undefined;
  return { before, action, resumed, reply };
}

/**
 * AG-UI has no word for a retry or for regenerating: both send the same messages again. But only a client that has seen
 * a message settle has its `settledSeq`, and if its reply is then missing, the user has taken that away.
 */
function modeOf({ id, settledSeq }: UserInput, before: Conversation) {
  const stored = before.user(id);
  if (settledSeq === undefined) return stored ? "edit" : "send";
  // The message has since been replaced or deleted, perhaps by an earlier try of this run.
  if (settledSeq !== stored?.seq) return undefined;
  const hasReply = replyOf(before, id).messages.some(({ parts }) =>
    parts.some(({ type }) => type !== "late-result"),
  );
  return hasReply || stored.fate === "failed" ? "regenerate" : "edit";
}

/** With `approval`, the run ends because the agent waits for the person, who may also have a question to answer. */
export function progressOf(conversation: Conversation, run: Run): Pick<Reply, "state" | "error"> {
  const { action, reply, resumed } = run;
  if (action === "stop") return { state: conversation.isBusy ? "running" : "stopped" };
  if (resumed.some((id) => stillWaits(conversation, id))) return { state: "running" };

  if (reply) {
    const progress = replyOf(conversation, reply.id);
    const isRead = progress.messages.some(({ status }) => status === "running");
    return progress.state === "running" && isRead && waitsForPerson(conversation)
      ? { state: "approval" }
      : progress;
  }
  if (waitsForPerson(conversation)) return { state: "approval" };
  const runsOn =
    action === "follow"
      ? conversation.isBusy
      : resumed.some((id) => conversation.card(id)?.state === "running");
  if (runsOn || conversation.isWorking || conversation.messages.some(isUnsettled))
    return { state: "running" };
  return endOf(conversation, run.before);
}

/** Whether an approval or a question still shows as open. A question's own call is open until its answer is taken. */
function stillWaits(conversation: Conversation, id: string): boolean {
  const card = conversation.card(id);
  if (card?.approval) return card.state === "approval";
  return (
    (card !== undefined && isOpen(card)) || conversation.questions.some((question) => question.id === id)
  );
}

/** Whether something waits for the person, and the turn, if there is one, can do nothing more until then. */
function waitsForPerson({ messages, questions, running, isWorking, hasUnseenCalls }: Conversation): boolean {
  const prompts = [...cardsOf(messages).filter(({ state }) => state === "approval"), ...questions];
  if (prompts.length === 0 || hasUnseenCalls) return false;
  if (!running) return !isWorking;
  const awaited = cardsOf([running]).filter(({ state }) => state === "running" || state === "approval");
  // A tool that awaits a sub-agent runs for as long as that waits.
  const isHeld = prompts.some(({ agent }) => agent);
  return (
    awaited.length > 0 &&
    (isHeld || awaited.every(({ state, name }) => state === "approval" || name === "wait_tasks"))
  );
}

/** How the newest turn has ended, if it did so during the run. */
function endOf({ messages }: Conversation, before: Conversation): Pick<Reply, "state" | "error"> {
  const last = messages.findLast((each): each is AssistantMessage => each.role === "assistant" && !each.side);
  if (!last || before.assistant(last.id)?.status === last.status) return { state: "done" };
  if (last.status === "failed") return { state: "failed", error: last.error ?? NOT_ANSWERED };
  return { state: last.status === "interrupted" ? "stopped" : "done" };
}
