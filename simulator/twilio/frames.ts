import { z } from "zod";

const flag = z.boolean().optional();

/** The published frames that the stand-in plays. It knows no media and one language. */
export const frameSchema = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("text"),
    token: z.string().regex(/^[^<]*$/, "Twilio would read < as the start of SSML"),
    last: flag,
    lang: z.string().optional(),
    interruptible: flag,
    preemptible: flag,
  }),
  z.strictObject({ type: z.literal("sendDigits"), digits: z.string().regex(/^[0-9w#*]+$/) }),
  z.strictObject({ type: z.literal("end"), handoffData: z.string().optional() }),
]);
