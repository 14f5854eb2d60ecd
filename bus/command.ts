import { z } from "zod";
import { addressSchema } from "../base/address.ts";
import { type Json, jsonValue } from "../base/json.ts";
import { textIn } from "../base/text.ts";
import { deciderSchema, relaySchema } from "../machines/relay.ts";

const commandSchema = z.union([
  z.object({ command: z.enum(["create", "reset", "delete", "resume", "expect", "sync"]) }),
  z.object({ command: z.literal("rewind"), before: z.string() }),
  // The first blob is the seed, and the others are its attachments.
  z.object({ command: z.literal("seed"), blobs: z.array(z.string()) }),
  z.object({
    command: z.literal("approve"),
    callId: z.string(),
    approved: z.boolean(),
    ...deciderSchema.shape,
  }),
  z.object({ command: z.literal("heard"), messageId: z.string(), chars: z.int() }),
  z.object({ command: z.literal("relay"), child: addressSchema, news: relaySchema }),
  z.object({ command: z.literal("reply"), id: z.string(), text: z.string() }),
  z.object({ command: z.literal("partial"), text: z.string(), source: z.string().optional() }),
  z.object({ command: z.literal("wake"), at: z.number() }),
]);
/** A command of the kernel's: the body of a message on the `control` lane. Only the runtime writes there. */
export type Command = z.infer<typeof commandSchema>;

/** Without `plugin`, it is for whichever plugin has a command of that name. */
export interface PluginCommand {
  command: string;
  plugin?: string | undefined;
  body: Json;
}

const pluginCommandSchema = z
  .object({ command: z.string(), plugin: z.string().optional() })
  .catchall(jsonValue);

export function decodeCommand(bytes: Uint8Array): Command | PluginCommand | undefined {
  try {
    const json: unknown = JSON.parse(textIn(bytes) ?? "");
    const { command, plugin, ...rest } = pluginCommandSchema.parse(json);
    const own = plugin === undefined ? commandSchema.safeParse(json).data : undefined;
    // A stored command may also have the fields of its body beside its name.
    return own ?? { command, plugin, body: "body" in rest ? (rest.body ?? null) : rest };
  } catch {
    return undefined;
  }
}
