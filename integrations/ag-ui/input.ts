// The parts of AG-UI's `RunAgentInput` that a run reads. Its tools, its context and its earlier messages are not among them.

import { z } from "zod";
import type { FileRef } from "../front-end/files.ts";
import { check, idSchema } from "../front-end/http.ts";

const word = <const Words extends readonly string[]>(words: Words) =>
  z.string().toLowerCase().pipe(z.enum(words));

const resumeSchema = z.object({
  interruptId: idSchema,
  status: word(["resolved", "cancelled"]),
  payload: z.unknown().optional(),
});
export type ResumeEntry = z.infer<typeof resumeSchema>;

export const inputSchema = z.object({
  threadId: idSchema,
  runId: idSchema.nullish(),
  messages: z.array(z.looseObject({ role: z.string().toLowerCase() })).nullish(),
  resume: z.array(resumeSchema).max(256).nullish(),
  state: z.unknown().optional(),
  forwardedProps: z.preprocess(
    (props) => ({ safepoint: Object(props).safepoint }),
    z.object({ safepoint: word(["stop", "follow", "regenerate"]).nullish() }),
  ),
});
export type Input = z.infer<typeof inputSchema>;

const optionalText = z.string().nullish();

const partSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({
    type: z.enum(["image", "audio", "video", "document"]),
    source: z.object({ type: z.enum(["data", "url"]), value: z.string(), mimeType: optionalText }),
    metadata: z.object({ filename: optionalText }).nullish().catch(undefined),
  }),
]);

const userMessageSchema = z.object({
  id: idSchema,
  content: z.preprocess(
    (text) => (typeof text === "string" ? [{ type: "text", text }] : text),
    z.array(partSchema),
  ),
  metadata: z
    .object({ safepoint: z.object({ seq: z.int() }) })
    .optional()
    .catch(undefined),
});

export interface UserInput {
  id: string;
  text: string;
  files: FileRef[];
  /** The `seq` that a snapshot gave the message once it had settled. It shows that the client has seen that. */
  settledSeq: number | undefined;
}

export function readUserMessage(message: unknown): UserInput {
  const { id, content, metadata } = check(userMessageSchema, message);
  const text = content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  const files = content.flatMap((part) => {
    if (part.type === "text") return [];
    const { type, value, mimeType } = part.source;
    const url = type === "data" && !value.startsWith("data:") ? `data:;base64,${value}` : value;
    return { url, mediaType: mimeType, name: part.metadata?.filename };
  });
  return { id, text, files, settledSeq: metadata?.safepoint.seq };
}
