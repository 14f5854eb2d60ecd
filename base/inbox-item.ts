import { z } from "zod";
import { addressSchema } from "./address.ts";
import { attachmentSchema } from "./attachment.ts";

export const urgencySchema = z.enum(["low", "normal", "urgent"]);
export type Urgency = z.infer<typeof urgencySchema>;

export const cardSchema = z.object({
  title: z.string().min(1),
  body: z.string().optional(),
  fields: z
    .array(z.object({ label: z.string(), value: z.string() }))
    .max(20)
    .optional(),
  links: z
    .array(z.object({ label: z.string(), url: z.url({ protocol: /^https?$/ }) }))
    .max(5)
    .optional(),
});
export type Card = z.infer<typeof cardSchema>;

export const messageDraftSchema = z.object({
  text: z.string().min(1).max(20_000),
  title: z.string().max(200).optional(),
  urgency: urgencySchema.default("normal"),
  card: cardSchema.optional(),
  attachments: z.array(attachmentSchema).max(10).optional(),
  /** It waits for an answer, under its own id. */
  question: z.object({ secret: z.boolean(), options: z.array(z.string()).optional() }).optional(),
});

export const inboxItemSchema = messageDraftSchema.extend({
  id: z.string(),
  at: z.iso.datetime(),
  /** The sub-agent that asks, if this is its approval or its question. */
  agent: addressSchema.optional(),
  /** That sub-agent's question no longer waits for an answer. */
  ended: z.boolean().optional(),
  /** One state for all transports, which only moves forward. It is `sent` once it is in the inbox. */
  state: z.enum(["sent", "delivered", "read"]),
  deliveries: z.array(
    z.object({
      transport: z.string(),
      /** `unconfirmed`: it may have gone out, so it is not sent there again. */
      status: z.enum(["sending", "retrying", "sent", "delivered", "unconfirmed", "failed"]),
      attempts: z.int(),
      at: z.iso.datetime(),
    }),
  ),
});
/** A message from an agent to its person, as the in-app inbox has it. */
export type InboxItem = z.infer<typeof inboxItemSchema>;
