import { z } from "zod";
import { attachmentSchema } from "../base/attachment.ts";
import { noteSchema } from "./context.ts";
import { callStatusSchema, eventSchema } from "./event.ts";
import { nativeSchema, toolCallSchema } from "./message.ts";

/** The server's count of a request, its words, and a key that changes with the model, instructions and tools. */
const promptSizeSchema = z.object({ tokens: z.int(), words: z.int(), key: z.string() });
export type PromptSize = z.infer<typeof promptSizeSchema>;

const assistantSchema = z.object({
  type: z.literal("assistant"),
  id: z.string(),
  text: z.string(),
  reasoning: z.string().optional(),
  calls: z.array(toolCallSchema),
  truncated: z.boolean().optional(),
  /** Only so many characters of the text have reached the person. */
  heard: z.int().optional(),
  native: nativeSchema.optional(),
  /** Of the request that this answers. */
  prompt: promptSizeSchema.optional(),
  /** The tools that the server refuses, which are not offered until this time. */
  refusedTools: z.array(z.object({ id: z.string(), until: z.number() })).optional(),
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

/** A part of an entry, by its place in the trajectory: `item` is an event or an early result, and `image` an attachment. */
const omissionSchema = z.object({
  entry: z.int(),
  part: z.enum(["text", "image", "native"]),
  item: z.int().optional(),
  image: z.int().optional(),
});
export type Omission = z.infer<typeof omissionSchema>;

const tasksSchema = z.array(z.object({ id: z.string(), name: z.string() }));

export const entrySchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("events"),
    items: z.array(z.object({ event: eventSchema, note: noteSchema.optional() })),
  }),
  assistantSchema,
  // Text that was streamed before an interrupt.
  z.object({
    type: z.literal("cutoff"),
    id: z.string(),
    text: z.string(),
    heard: z.int().optional(),
    parallel: z.boolean().optional(),
  }),
  // It sets `heard` on the message with that id, and then is no longer needed.
  z.object({ type: z.literal("heard"), id: z.string(), chars: z.int() }),
  thoughtSchema,
  z.object({
    type: z.literal("result"),
    callId: z.string(),
    status: callStatusSchema,
    text: z.string(),
    images: z.array(attachmentSchema).optional(),
  }),
  z.object({
    type: z.literal("stop"),
    mode: z.enum(["halt", "cancel"]),
    tasks: tasksSchema,
    by: z.string().optional(),
  }),
  // A request failed. With `omitted` the turn went on, as the request passed without those.
  z.object({
    type: z.literal("failure"),
    code: z.string(),
    message: z.string(),
    omitted: z.array(omissionSchema).optional(),
  }),
  // It goes behind the events before it: the time when they were first read, or `verbatim` text from tools and plugins.
  z.object({ type: z.literal("time"), text: z.string(), verbatim: z.boolean().optional() }),
  // The model forgets all before it.
  z.object({ type: z.literal("reset") }),
  // The model forgets all but the first `keep` entries.
  z.object({ type: z.literal("rewind"), keep: z.int() }),
  // It stands for the first `replaces` entries. `tasks` were running when it was written.
  z.object({ type: z.literal("summary"), text: z.string(), replaces: z.int(), tasks: tasksSchema }),
  // Each group so far is cut down to this size.
  z.object({ type: z.literal("clip"), tokens: z.int() }),
]);
/** One fact in an agent's life, in no provider's format and with none of our wording. */
export type Entry = z.infer<typeof entrySchema>;
