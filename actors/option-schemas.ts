// Options that several entry points take. Use the given logger or clock, whose methods may need their `this`.
import { z } from "zod";
import type { Bus } from "../bus/bus.ts";
import { functionSchema } from "../machines/validation.ts";

export const busSchema = z.custom<Bus>(
  (bus) => typeof (bus as Partial<Bus> | undefined)?.connect === "function",
  "expected memoryBus(), embeddedBus({ dir }) or natsBus({ servers })",
);

export const loggerSchema = z.object({
  error: functionSchema,
  warn: functionSchema.optional(),
  info: functionSchema.optional(),
  debug: functionSchema.optional(),
});

export const clockSchema = z.object({ now: functionSchema, after: functionSchema });
