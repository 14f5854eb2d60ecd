export { type ChatChannel, chatChannel } from "./chat-channel.ts";
export type { ChatChannelOptions, ChatSender, ChatSenders, ChatThread } from "./options.ts";
