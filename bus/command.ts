import { z } from "zod";

const utf8 = new TextDecoder("utf-8", { fatal: true });

const commandSchema = z.union([
  z.object({ command: z.enum(["create", "reset", "delete", "resume", "expect"]) }),
  z.object({
    command: z.literal("approve"),
    callId: z.string(),
    approved: z.boolean(),
    reason: z.string().optional(),
  }),
  z.object({ command: z.literal("mark"), message: z.string(), state: z.enum(["delivered", "read"]) }),
  z.object({ command: z.literal("answer"), message: z.string(), text: z.string() }),
  z.object({ command: z.literal("partial"), text: z.string() }),
  z.object({ command: z.literal("follow"), edition: z.int() }),
  z.object({ command: z.literal("wake"), at: z.number() }),
]);
/** The body of a letter on the `control` lane. Only the runtime writes there. */
export type Command = z.infer<typeof commandSchema>;

export function decodeCommand(body: Uint8Array): Command | undefined {
  try {
    return commandSchema.parse(JSON.parse(utf8.decode(body)));
  } catch {
    return undefined;
  }
}
