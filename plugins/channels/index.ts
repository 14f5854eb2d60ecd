export type { Channel, ChannelEvent, ChannelLink, ChannelOptions } from "./channel.ts";
export { channelsSchema, runChannel } from "./host.ts";
