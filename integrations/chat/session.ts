import type { Adapter, Root } from "chat";
import type { ChannelLink } from "../../plugins/channels/index.ts";
import type { ChatChannelOptions } from "./options.ts";
import type { BusState } from "./state.ts";

export type Settings = Pick<ChatChannelOptions, "adapters" | "to" | "instruct" | "approve"> & {
  name: string;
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
