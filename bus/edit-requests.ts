// The arguments of `rewind`, `fork` and `seed`, from a handle or a plain client.

import { z } from "zod";
import { isoTime } from "../base/clock.ts";
import { SafepointError } from "../base/error.ts";
import { newId } from "../base/id.ts";
import { writeJson } from "../base/json.ts";
import { readRequest } from "../base/validation.ts";
import { type Metadata, metadataSchema } from "../machines/event.ts";
import { type Seed, seedFrom } from "../machines/rewind/seed.ts";
import { idSchema, keyword, timeSchema, tolerant } from "./envelope.ts";

/** A conversation that was held elsewhere, oldest message first. */
export interface SeedOptions {
  messages: readonly {
    role: "user" | "assistant";
    text?: string | undefined;
    /** A user's message can be rewound to by it. Default: a random one. */
    id?: string | undefined;
    /** What `history()` shows. Default: now. */
    at?: Date | string | undefined;
    /** The calls that an assistant's message made, each with its result. */
    calls?: readonly { name: string; input?: object | undefined; result: unknown }[] | undefined;
  }[];
  metadata?: Metadata | undefined;
}

const MOST_MESSAGES = 10_000;

export const rewindSchema = tolerant(z.strictObject({ before: idSchema }));
export const forkSchema = tolerant(z.strictObject({ name: z.string().min(1), before: idSchema.optional() }));

const callSchema = z.strictObject({
  name: z.string().regex(/^[\w-]{1,64}$/, "expected a tool's name"),
  input: z.record(z.string(), z.json()).default({}),
  result: z.json().optional(),
});
const messageSchema = z
  .strictObject({
    role: keyword(z.enum(["user", "assistant"])),
    text: z.string().default(""),
    id: idSchema.optional(),
    at: timeSchema.optional(),
    calls: z.array(tolerant(callSchema)).default([]),
  })
  .refine(({ role, calls }) => role === "assistant" || calls.length === 0, "only an assistant makes calls")
  .refine(({ text, calls }) => text.trim() !== "" || calls.length > 0, "expected a text, or calls");
export const seedOptionsSchema = tolerant(
  z.strictObject({
    messages: z.array(tolerant(messageSchema)),
    metadata: metadataSchema.default({}),
  }),
);

export const refuse = (problem: string): never => {
  throw new SafepointError("invalid_request", problem);
};

type SeedLimits = Record<"queueBytes" | "eventBytes" | "metadataBytes" | "resultChars", number>;

export function readSeed(options: unknown, { limits, now }: { limits: SeedLimits; now: number }): Seed {
  if (Object(options).messages?.length > MOST_MESSAGES) refuse(`A seed may have ${MOST_MESSAGES} messages.`);
  const json = toJson(options);
  if (Buffer.byteLength(json) > limits.queueBytes)
    refuse(`A seed may take ${limits.queueBytes} bytes (limits.queueBytes).`);
  const { messages, metadata } = readRequest(seedOptionsSchema, JSON.parse(json));
  if (Buffer.byteLength(writeJson(metadata)) > limits.metadataBytes)
    refuse(`The metadata may take ${limits.metadataBytes} bytes (limits.metadataBytes).`);
  const ids = new Set<string>();
  const checked = messages.map((message, index) => {
    const { id, at, text } = message;
    if (id !== undefined && ids.size === ids.add(id).size) refuse(`messages.${index}.id: given twice.`);
    if (Buffer.byteLength(text) > limits.eventBytes)
      refuse(`messages.${index}.text: over ${limits.eventBytes} bytes (limits.eventBytes).`);
    return { ...message, text: text.toWellFormed(), at: isoTime(at ? Date.parse(at) : now) };
  });
  return { ...seedFrom(checked, { ...limits, newId }), metadata };
}

function toJson(options: unknown): string {
  try {
    return writeJson(options) ?? "null";
  } catch {
    return refuse("The seed has no JSON form.");
  }
}
