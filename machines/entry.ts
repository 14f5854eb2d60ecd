import { z } from "zod";
import { noteSchema } from "./context.ts";
import { attachmentSchema, callStatusSchema, eventSchema } from "./event.ts";
import { nativeSchema, toolCallSchema } from "./message.ts";

const assistantSchema = z.object({
  type: z.literal("assistant"),
  id: z.string(),
  text: z.string(),
  reasoning: z.string().optional(),
  calls: z.array(toolCallSchema),
  truncated: z.boolean().optional(),
  native: nativeSchema.optional(),
});
export type AssistantEntry = z.infer<typeof assistantSchema>;

const thoughtSchema = z.object({
  type: z.literal("thought"),
  when: z.enum(["interrupted", "waiting", "listening"]),
  text: z.string(),
  /** The read-only calls that it made and had results from. */
  reads: z
    .array(
      z.object({
        name: z.string(),
        arguments: z.string(),
        text: z.string(),
        images: z.array(attachmentSchema).optional(),
      }),
    )
    .optional(),
});
/** Reasoning that led to no message, and is kept. */
export type ThoughtEntry = z.infer<typeof thoughtSchema>;

const tasksSchema = z.array(z.object({ id: z.string(), name: z.string() }));

export const entrySchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("events"),
    items: z.array(z.object({ event: eventSchema, note: noteSchema.optional() })),
  }),
  assistantSchema,
  thoughtSchema,
  z.object({
    type: z.literal("result"),
    callId: z.string(),
    status: callStatusSchema,
    text: z.string(),
    images: z.array(attachmentSchema).optional(),
  }),
  z.object({ type: z.literal("stop"), mode: z.enum(["halt", "cancel"]), tasks: tasksSchema }),
  z.object({ type: z.literal("failure"), code: z.string(), message: z.string() }),
  // The time at which the model first read the events before it.
  z.object({ type: z.literal("time"), text: z.string() }),
  // The model forgets all before it.
  z.object({ type: z.literal("reset") }),
  // It stands for the first `replaces` entries. `tasks` were running when it was written.
  z.object({ type: z.literal("summary"), text: z.string(), replaces: z.int(), tasks: tasksSchema }),
  // Each group so far is cut down to this size.
  z.object({ type: z.literal("clip"), tokens: z.int() }),
]);
/** One fact in an agent's life, in no provider's format and with none of our wording. */
export type Entry = z.infer<typeof entrySchema>;
