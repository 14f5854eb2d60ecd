export type { Channel, ChannelEvent, ChannelLink, ChannelOptions } from "./channel.ts";
export { splitOptions } from "./channel.ts";
export { channelsSchema, runChannel } from "./host.ts";
