import type { Adapter, Author, Root } from "chat";
import type { ChannelLink } from "../../plugins/channels/index.ts";
import type { ChatChannelOptions, ChatSender, ChatThread } from "./options.ts";
import type { BusState } from "./state.ts";

export type Settings = Pick<ChatChannelOptions, "to" | "instruct" | "approve"> & {
  name: string;
  adapters: readonly Adapter[];
  maxBytes: number;
};

/** One run of a channel, with its adapters ready. */
export interface Session extends Settings {
  link: ChannelLink<string>;
  state: BusState;
  parseMarkdown(markdown: string): Root;
}

export const adapterFor = ({ adapters }: Settings, thread: string): Adapter | undefined =>
  adapters.find(({ name }) => thread.startsWith(`${name}:`));

export const threadOf = (adapter: Adapter, id: string): ChatThread => ({
  id,
  platform: adapter.name,
  direct: adapter.isDM?.(id) ?? false,
});

export const senderOf = (adapter: Adapter, { userId, fullName, userName }: Author): ChatSender => ({
  id: `${adapter.name}:${userId}`,
  name: (fullName || userName).slice(0, 100).toWellFormed(),
});
