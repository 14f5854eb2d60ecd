import { z } from "zod";

const frameSchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("setup"),
    accountSid: z.string(),
    callSid: z.string(),
    connectionType: z.string().nullish(),
  }),
  z.object({ type: z.literal("prompt"), voicePrompt: z.string(), last: z.boolean() }),
  z.object({ type: z.literal("dtmf"), digit: z.string().regex(/^[\d*#A-D]$/) }),
  z.object({ type: z.literal("interrupt"), utteranceUntilInterrupt: z.string().nullish() }),
  z.object({ type: z.literal("info"), name: z.unknown().optional(), value: z.unknown().optional() }),
  z.object({ type: z.literal("error"), description: z.string().nullish() }),
]);

const TYPES = new Set<string>(frameSchema.options.map(({ shape }) => shape.type.value));

export type Frame = z.infer<typeof frameSchema> | { type: "unknown" };

/** The frame, or what is wrong with it. That never quotes the frame, which may hold a secret. */
export function readFrame(text: string): Frame | string {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    return "A frame is not JSON.";
  }
  const { type } = Object(json);
  if (typeof type !== "string") return "A frame has no type.";
  if (!TYPES.has(type)) return { type: "unknown" };
  const frame = frameSchema.safeParse(json);
  return frame.data ?? `A frame of type ${type} has no valid ${String(frame.error?.issues[0]?.path[0])}.`;
}

/** Twilio's code for an error, if the description gives it before any echo of a frame of ours. */
export const errorCodeIn = (description: string): string | undefined =>
  /^[a-z ,.]*code: (64\d{3})\b/i.exec(description)?.[1];
