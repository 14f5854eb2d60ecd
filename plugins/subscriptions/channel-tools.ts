import { z } from "zod";
import { defineTool, type Tool } from "../../actors/index.ts";
import { quote } from "../../base/text.ts";

/** Plain tests and no patterns, since a model writes them. An event must pass all. */
export const filterSchema = z
  .array(
    z.object({
      field: z.string().max(200).describe('A path in the event, as in "content.subject" or "source.sender".'),
      contains: z.string().max(200).describe("Text that the field must contain, in any letter case."),
    }),
  )
  .max(10);

export type Filter = z.infer<typeof filterSchema>;

const connectChannel = defineTool({
  name: "connect_channel",
  description: "Have a channel's events wake you from now on: all of them, or those that pass a filter.",
  input: z.object({ channel: z.string(), filter: filterSchema.optional() }),
  idempotent: true,
  run: ({ channel, filter }, { subscriptions }) =>
    subscriptions.connect(channel.trim(), filter).then(() => "Connected."),
});

const disconnectChannel = defineTool({
  name: "disconnect_channel",
  description: "Stop getting the events of a channel that you have connected to.",
  input: z.object({ channel: z.string() }),
  idempotent: true,
  run: ({ channel }, { subscriptions }) =>
    subscriptions.disconnect(channel.trim()) ? "Disconnected." : "You were not connected.",
});

/** `offers` has the name of each channel, and what it carries. */
export function channelTools(offers: Record<string, string>): Tool[] {
  const description = `${connectChannel.description} The channels: ${quote(offers)}.`;
  return [{ ...connectChannel, spec: { ...connectChannel.spec, description } }, disconnectChannel];
}
