import { z } from "zod";
import type { AgentRef, Metadata } from "../../actors/index.ts";
import { type Urgency, urgencySchema } from "../../base/inbox-item.ts";
import { type Hours, hoursSchema } from "../../base/time/recurrence.ts";
import { functionSchema } from "../../base/validation.ts";
import type { Transport } from "./transport.ts";

/** How an agent reaches its person. Every message is in its in-app inbox; transports carry it further. */
export interface Messaging<Meta = Metadata> {
  /** In the order in which they are tried, unless the person has preferences. */
  transports?: readonly Transport[];
  /** Asked before each step of a delivery, and never stored. The model has no say in it. */
  person?: Person | ((agent: AgentRef<Meta>) => Person | Promise<Person>);
  /** A page of yours that shows a message and marks it as read. Transports add it to the text. */
  link?(message: AgentRef<Meta> & { id: string }): string;
  /** How long an urgent message stays unread before the next transport is tried. Default: 5 minutes. */
  escalateMs?: number;
  /** A task that ran this long, and ends while the person is away, notifies them. Default: 1 minute. */
  longTaskMs?: number;
}

/** The person whom an agent writes to, and how to reach them. */
export interface Person {
  /** Their address on each transport, by its name. One that they have no address on is never used. */
  addresses?: Readonly<Record<string, string>>;
  /** They have the app open, so the inbox reaches them. */
  present?: boolean;
  /** The transports for each urgency, in order. Default: none for `low`, and all for the others. */
  prefer?: Partial<Record<Urgency, readonly string[]>>;
  /** Only urgent messages go out then. The others wait. */
  quietHours?: Hours;
}

export const personSchema = z.strictObject({
  addresses: z.record(z.string(), z.string().nullish()).default({}),
  present: z.boolean().default(false),
  prefer: z.partialRecord(urgencySchema, z.array(z.string())).default({}),
  quietHours: hoursSchema.optional(),
});

export const messagingSchema = z.strictObject({
  transports: z
    .array(z.object({ name: z.string().min(1), send: functionSchema }))
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "two transports have one name")
    .optional(),
  person: z.preprocess((person) => (typeof person === "function" ? {} : person), personSchema).optional(),
  link: functionSchema.optional(),
  escalateMs: z.int().positive().optional(),
  longTaskMs: z.int().positive().optional(),
});
