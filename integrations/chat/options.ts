import { z } from "zod";
import { type Address, kindSchema } from "../../base/address.ts";
import { functionSchema } from "../../base/validation.ts";
import type { ChannelOptions } from "../../plugins/channels/index.ts";

/** One of the Chat SDK's adapters, such as `createSlackAdapter()`. */
export interface ChatAdapter {
  readonly name: string;
  handleWebhook(request: Request): Promise<Response>;
}

/** A conversation in a chat app: a thread, a group without threads, or a direct chat. */
export interface ChatThread {
  /** The Chat SDK's id, such as `slack:C0123:1712.0001` or `telegram:42`. */
  id: string;
  /** The adapter's name. */
  platform: string;
  /** One person writes to the bot in private. */
  direct: boolean;
}

/** Who has written a message or pressed a button. */
export interface ChatSender {
  /** The platform and its id for the person, such as `slack:U0123` or `telegram:42`. */
  id: string;
  /** People choose their own names, so never grant a right by one. */
  name: string;
}

/** Senders' ids, or a function that is asked for each message or press. */
export type ChatSenders =
  readonly string[] | ((sender: ChatSender, thread: ChatThread) => boolean | Promise<boolean>);

/** The options of `chatChannel`. */
export interface ChatChannelOptions extends Omit<ChannelOptions<string>, "to"> {
  /** Stored data has this name, so never change it. Default: `"chat"`. */
  name?: string;
  /** The Chat SDK's adapters, one for each platform. Make new ones for each channel. */
  adapters: readonly ChatAdapter[];
  /** A kind, whose agents are then named by their threads' ids. Or a function that picks a thread's agent, or none. */
  to: string | ((thread: ChatThread) => Address | undefined | Promise<Address | undefined>);
  /** Who speaks as the user, and answers questions. Default: nobody, so that every sender is a third party. */
  instruct?: ChatSenders;
  /**
   * Who decides on approvals. The `decision` has their name and id in `by`. Default: nobody, and a thread is then told
   * only that the agent waits.
   */
  approve?: ChatSenders;
  /**
   * The largest total of one message's files, of which ten are attached at most. The others are named in
   * `context.filesNotRead`. Keep it within `limits.attachmentBytes`. Default: 10 MiB.
   */
  maxBytes?: number;
}

const adapterSchema = z.object(
  { name: z.string(), handleWebhook: functionSchema, postMessage: functionSchema },
  "expected an adapter, such as createSlackAdapter()",
);

const sendersSchema = z.union([z.array(z.string()), functionSchema], "expected senders' ids, or a function");

export const optionsSchema = z
  .strictObject({
    name: kindSchema.max(56).default("chat"),
    adapters: z
      .array(adapterSchema, "expected a list, such as [createSlackAdapter()]")
      .min(1)
      .refine(
        (all) => new Set(all.map(({ name }) => name)).size === all.length,
        "two are for one platform; give each a channel of its own",
      ),
    instruct: sendersSchema.optional(),
    approve: sendersSchema.optional(),
    to: z.union([kindSchema, functionSchema], "expected a kind, or a function of the thread"),
    maxBytes: z
      .int()
      .min(0)
      .default(10 * 2 ** 20),
  })
  .superRefine((options, context) => {
    const prefixes = options.adapters.map(({ name }) => `${name}:`);
    const isSender = (id: string) => prefixes.some((prefix) => comparable(id).startsWith(prefix));
    for (const right of ["instruct", "approve"] as const) {
      const ids = options[right];
      const stray = Array.isArray(ids) ? ids.find((id) => !isSender(id)) : undefined;
      if (stray === undefined) continue;
      const message = `${JSON.stringify(stray)} must start with ${prefixes.join(" or ")}`;
      context.addIssue({ code: "custom", path: [right], message });
    }
  });

/** Only the platform is folded: on some, ids differ by letter case alone. */
const comparable = (id: string): string => id.trim().replace(/^[^:]*/, (platform) => platform.toLowerCase());

export async function isAmong(
  senders: ChatSenders | undefined,
  sender: ChatSender,
  thread: ChatThread,
): Promise<boolean> {
  if (typeof senders === "function") return (await senders(sender, thread)) === true;
  return senders?.some((id) => comparable(id) === sender.id) ?? false;
}
