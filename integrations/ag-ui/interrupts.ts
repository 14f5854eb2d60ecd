// AG-UI's interrupt is the agent pausing for a person: here, an approval or a question.

import { z } from "zod";
import type { AgentHandle } from "../../actors/index.ts";
import { hasCode } from "../../base/error.ts";
import { type Decision, decide } from "../front-end/actions.ts";
import type { Conversation } from "../front-end/conversation.ts";
import { check } from "../front-end/http.ts";
import type { ResumeEntry } from "./input.ts";
import { cardsOf } from "./messages.ts";

const NO_ANSWER = "The user chose not to answer.";

// Strict, since a client that sends changed arguments must not have the original ones approved.
const approvalSchema = z.strictObject({ approved: z.boolean(), reason: z.string().nullish() });
const answerSchema = z.object({
  answer: z
    .union([z.string(), z.number(), z.boolean()])
    .transform(String)
    .pipe(z.string().trim().min(1).max(20_000)),
});

const APPROVAL_FORM = {
  type: "object",
  properties: { approved: { type: "boolean" }, reason: { type: "string" } },
  required: ["approved"],
};

/** All that waits for the person, less what this run has `resumed`. */
export function interruptsOf(conversation: Conversation, resumed: readonly string[]): object[] {
  const approvals = cardsOf(conversation.messages)
    .filter(({ state }) => state === "approval")
    .map(({ id, approval, agent }) => ({
      id,
      reason: "tool_call",
      toolCallId: id,
      message: approval?.reason,
      responseSchema: APPROVAL_FORM,
      metadata: { safepoint: { subAgent: agent?.kind } },
    }));
  const questions = conversation.questions.map(({ id, text, options, secret, agent }) => ({
    id,
    reason: "input_required",
    message: text,
    responseSchema: {
      type: "object",
      properties: { answer: { type: "string", examples: options, ...(secret && { format: "password" }) } },
      required: ["answer"],
    },
    metadata: { safepoint: { options, secret, subAgent: agent?.kind } },
  }));
  return [...approvals, ...questions].filter(({ id }) => !resumed.includes(id));
}

/**
 * Passes on the entries for what really waits, and ignores the rest, so a run can be retried. If one is bad, none is
 * passed on. Returns the ids of those that will take effect.
 */
export async function resume(agent: AgentHandle, entries: readonly ResumeEntry[]): Promise<string[]> {
  if (entries.length === 0) return [];
  const { calls, questions = [] } = await agent.status();
  const decisions: Decision[] = [];
  const answers = new Map<string, () => Promise<unknown>>();
  for (const { interruptId: id, status, payload } of entries) {
    const isCancelled = status === "cancelled";
    const isBare = typeof payload !== "object";
    const question = questions.find((each) => each.id === id);
    if (calls.some((call) => call.id === id && call.approval)) {
      const given = isCancelled ? { approved: false } : isBare ? { approved: payload } : payload;
      decisions.push({ callId: id, ...check(approvalSchema, given) });
    } else if (question && !isCancelled) {
      const { answer } = check(answerSchema, isBare ? { answer: payload } : payload);
      answers.set(id, () => agent.answer({ id, text: answer }));
    } else if (question && !question.agent)
      answers.set(id, () => agent.send({ task: { id, status: "failed" }, content: NO_ANSWER }));
    // A sub-agent would take any text for the secret itself, so such a question stays open.
    else if (question && !question.secret) answers.set(id, () => agent.answer({ id, text: NO_ANSWER }));
  }
  for (const answer of answers.values())
    await answer().catch((error: unknown) => {
      // It has just been answered elsewhere, or has expired.
      if (!hasCode(error, "invalid_request")) throw error;
    });
  return [...answers.keys(), ...(await decide(agent, decisions))];
}
