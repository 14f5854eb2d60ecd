import { createHash } from "node:crypto";
import { z } from "zod";
import type { Envelope } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import { explain, orFunction, waitMsSchema } from "../../base/validation.ts";
import type { Channel, ChannelEvent } from "./channel.ts";

const keySchema = z.union([z.string().min(1), z.number()], "expected a key: text or a number");

export const attentionShape = {
  record: orFunction(z.boolean().nullable()),
  waitMs: orFunction(waitMsSchema.nullable()),
  replaces: orFunction(keySchema.nullable()),
};

const LONGEST_KEY = 256;

/** What a channel's `record`, `waitMs` and `replaces` make of one event. A bad value is reported and left out, so the event is not lost. */
export async function attentionOf(
  channel: Channel,
  event: ChannelEvent,
  report: (error: unknown) => void,
): Promise<Pick<Envelope, "strategy" | "waitMs" | "replaces">> {
  async function read<Value>(name: keyof typeof attentionShape, schema: z.ZodType<Value>) {
    const option = channel[name];
    const value = typeof option === "function" ? await option(event) : option;
    const { data, error } = schema.optional().safeParse(value ?? undefined);
    if (error)
      report(
        new SafepointError("invalid_config", `Its ${name} was ignored for one event: ${explain(error)}`),
      );
    return data;
  }
  const key = (await read("replaces", keySchema))?.toString();
  return {
    strategy: (await read("record", z.unknown())) ? "record" : undefined,
    waitMs: await read("waitMs", waitMsSchema),
    replaces: key && key.length > LONGEST_KEY ? createHash("sha256").update(key).digest("base64url") : key,
  };
}
