export { type ChatChannel, chatChannel } from "./chat-channel.ts";
export type { ChatAdapter, ChatChannelOptions, ChatSender, ChatSenders, ChatThread } from "./options.ts";
