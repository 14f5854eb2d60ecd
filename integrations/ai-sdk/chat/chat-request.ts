// Reads what `useChat` posts. The client sends all of its messages, and only the newest is looked at.

import { z } from "zod";
import type { Decision, Submission } from "../../front-end/actions.ts";
import { check, idSchema, Refusal } from "../../front-end/http.ts";

export const chatBodySchema = z.object({
  id: idSchema,
  trigger: z.enum(["submit-message", "regenerate-message", "stop"]).nullish(),
  messageId: idSchema.nullish(),
  messages: z.array(z.unknown()).nullish(),
  /** Many apps send only the newest, as the AI SDK's guide to persistence has it. */
  message: z.unknown().optional(),
  /** With `false`, the response only says that the message is stored. */
  stream: z.boolean().nullish(),
});

const messageSchema = z.object({
  id: idSchema,
  role: z.string(),
  parts: z.array(z.looseObject({ type: z.string() })),
});
const textSchema = z.object({ text: z.string() });
const fileSchema = z.object({
  url: z.string(),
  mediaType: z.string().nullish(),
  filename: z.string().nullish(),
});
const responseSchema = z.object({ approved: z.boolean(), reason: z.string().nullish() });

/** Decisions, with the ids of all the calls in the client's copy of their message. */
export interface Decisions {
  decisions: Decision[];
  known: string[];
}

export function readChatRequest(body: z.output<typeof chatBodySchema>): Submission | Decisions {
  const { trigger, messageId } = body;
  const messages = body.message ? [body.message] : (body.messages ?? []);
  if (messages.length === 0) throw new Refusal(400, "The request has no message.");
  // A call that waits for approval may be in an earlier message, which the request then names.
  const named =
    trigger !== "regenerate-message" && messages.findLast((each) => Object(each).id === messageId);
  const { id, role, parts } = check(
    messageSchema,
    Object(named).role === "assistant" ? named : messages.at(-1),
  );
  const partsOf = (type: string) => parts.filter((part) => part.type === type);

  if (role === "user") {
    return {
      id,
      text: partsOf("text")
        .map((part) => check(textSchema, part).text)
        .join("\n\n"),
      files: partsOf("file")
        .map((part) => check(fileSchema, part))
        .map(({ filename, ...file }) => ({ ...file, name: filename })),
      mode: trigger === "regenerate-message" ? "regenerate" : messageId === id ? "edit" : "send",
    };
  }
  const calls = parts.filter(({ toolCallId }) => typeof toolCallId === "string");
  const decisions = calls
    .filter(({ state }) => state === "approval-responded")
    .map(({ toolCallId, approval }) => ({ callId: String(toolCallId), ...check(responseSchema, approval) }));
  if (role !== "assistant" || decisions.length === 0)
    throw new Refusal(400, "The newest message must be the user's, or have a response to an approval.");
  return { decisions, known: calls.map(({ toolCallId }) => String(toolCallId)) };
}
