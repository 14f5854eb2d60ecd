// What a sub-agent tells its ancestors, besides its report. Each level passes it on, and none calls its model for it.
import { z } from "zod";
import { addressSchema } from "../base/address.ts";
import { urgencySchema } from "../base/inbox-item.ts";

/** The sub-agent that it comes from. It is absent in that agent itself. */
const agent = addressSchema.optional();

export const approvalShape = {
  callId: z.string(),
  name: z.string(),
  arguments: z.string(),
  reason: z.string(),
  agent,
};

/** Who decided, and why. `id` is that of their request. */
export const deciderSchema = z.object({
  id: z.string().optional(),
  by: z.string().optional(),
  reason: z.string().optional(),
});

export const decisionShape = {
  callId: z.string(),
  name: z.string(),
  approved: z.boolean(),
  cause: z
    .enum(["decided", "expired", "closed"])
    .describe(
      "`decided`: by a person. `expired`: nobody decided in time. `closed`: the call was stopped or could not run, and `reason` says which.",
    ),
  ...deciderSchema.shape,
  agent,
};

export const questionSchema = z.object({
  id: z.string(),
  text: z.string(),
  secret: z.boolean(),
  options: z.array(z.string()).optional(),
  urgency: urgencySchema,
  agent,
});
/** A question that waits for the person's answer. With `agent`, that sub-agent asks it. */
export type OpenQuestion = z.infer<typeof questionSchema>;

export const relaySchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("approval"), ...approvalShape }),
  z.object({ type: z.literal("decision"), ...decisionShape }),
  z.object({ type: z.literal("question"), ...questionSchema.shape }),
  z.object({ type: z.literal("question.ended"), id: z.string(), agent }),
  // A sub-agent whose task is over has started other work, or has ended it.
  z.object({ type: z.literal("work"), working: z.boolean(), at: z.number().optional(), agent }),
]);
export type Relay = z.infer<typeof relaySchema>;

export const inquirySchema = z.object({
  /** That of the call that waits. */
  id: z.string(),
  approval: z.object(approvalShape).optional(),
  question: questionSchema.optional(),
  /** The child that it came through, unless it is the agent's own. */
  via: addressSchema.optional(),
  /** The person's response is on its way down to the sub-agent. */
  forwarded: z.boolean().optional(),
});
/** An open question, or a descendant's call that waits for approval. */
export type Inquiry = z.infer<typeof inquirySchema>;
