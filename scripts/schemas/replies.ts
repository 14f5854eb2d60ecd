// The runtime only writes these, so it has types for them and no schemas. `describing` keeps the two alike.
import { z } from "zod";
import { addressSchema } from "../../base/address.ts";
import type { HistoryMessage } from "../../bus/history.ts";
import { stateSchema } from "../../machines/context.ts";
import { callStatusSchema, eventSchema, metadataSchema } from "../../machines/event.ts";
import { turnStampSchema } from "../../machines/output.ts";
import { approvalShape, questionSchema } from "../../machines/relay.ts";
import type { AgentStatus } from "../../machines/status.ts";

/** With every key required, since an optional key on one side alone leaves two types assignable. */
type Keys<Type> = Type extends readonly (infer Item)[]
  ? Keys<Item>[]
  : Type extends object
    ? string extends keyof Type
      ? object
      : { [Key in keyof Type]-?: Keys<Type[Key]> }
    : Type;

type Same<A, B> = [A, B, Keys<A>, Keys<B>] extends [B, A, Keys<B>, Keys<A>] ? unknown : never;

/** Compiles only if the schema describes exactly `Type`. */
const describing =
  <Type>() =>
  <Schema extends z.ZodType>(schema: Schema & Same<z.output<Schema>, Type>): Schema =>
    schema;

export const statusSchema = describing<AgentStatus>()(
  z.object({
    state: stateSchema,
    waiting: z.array(z.string()).describe("The ids of the events that wait, or are with a side session."),
    calls: z
      .array(
        z.object({
          id: z.string(),
          name: z.string(),
          started: z.boolean(),
          approval: z.object({ reason: z.string(), arguments: z.string() }).optional(),
          agent: addressSchema.optional().describe("The sub-agent whose call it is."),
        }),
      )
      .describe(
        "The calls that the turn waits for, and each that waits for approval. One that has not started is at the gate.",
      ),
    questions: z
      .array(questionSchema)
      .optional()
      .describe("Present while questions wait for the person's answer."),
    tasks: z
      .array(
        z.object({
          id: z.string(),
          name: z.string(),
          arguments: z.string(),
          state: z.enum(["running", "completed", "failed", "cancelled"]),
          progress: z.string().optional(),
          agent: addressSchema.optional().describe("The sub-agent that does it."),
        }),
      )
      .describe("The tasks that run, and the last few that ended."),
    metadata: metadataSchema,
    tokens: z.number().describe("The tokens that its model calls have used, in and out."),
    parked: z.boolean().describe("It crashed its worker too often, and does nothing until it is resumed."),
    parent: addressSchema.optional(),
    waitingForModel: z
      .object({ code: z.string(), message: z.string(), retryAt: z.iso.datetime() })
      .optional()
      .describe("Present while a model call waits out a fault of its server."),
  }),
);

const message = z.object({
  id: z.int().positive().describe("The `seq` of the output that it shows."),
  at: z.iso.datetime(),
  text: z.string(),
  ...turnStampSchema.shape,
});

export const historyMessageSchema = describing<HistoryMessage>()(
  z.discriminatedUnion("role", [
    message.extend({ role: z.enum(["user", "event"]), event: eventSchema.omit({ content: true }) }),
    message.extend({
      role: z.literal("assistant"),
      messageId: z.string(),
      parallel: z.boolean().optional(),
      discarded: z.boolean().optional(),
      kept: z.boolean().optional(),
    }),
    message.extend({
      role: z.literal("tool"),
      callId: z.string(),
      name: z.string(),
      status: z.enum(["started", "notice", ...callStatusSchema.options]),
    }),
    message.extend({ role: z.literal("approval"), ...approvalShape }),
    message.extend({ role: z.literal("system") }),
  ]),
);

const failureSchema = z
  .object({ error: z.object({ code: z.string(), message: z.string() }) })
  .describe("The request failed.");

export const orFailure = (schema: z.ZodType): z.ZodType => z.union([schema, failureSchema]);

export const receiptSchema = z.union([
  z
    .object({ error: z.object({ code: z.int(), description: z.string().optional() }) })
    .describe("The event was not stored."),
  z
    .object({ stream: z.string(), seq: z.int().positive(), duplicate: z.boolean().optional() })
    .describe("The event is stored."),
]);
