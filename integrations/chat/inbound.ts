// Turns a chat message into an event.

import { createHash } from "node:crypto";
import type { Adapter, Attachment, Message } from "chat";
import type { Address } from "../../base/address.ts";
import { isStopWord } from "../../base/stop-words.ts";
import type { ChannelEvent } from "../../plugins/channels/index.ts";
import { describeFailure } from "./failures.ts";
import { type ChatThread, isAmong } from "./options.ts";
import { type Session, senderOf, threadOf } from "./session.ts";

const MOST_FILES = 10;

const WITHHELD =
  "(This message was withheld, since a question for a secret is open and it may hold the answer. " +
  "Ask its sender to delete it, and to answer in the app.)";

/** The agent that each event is for. The app's `to` is asked once, before the event is made. */
const addresses = new WeakMap<ChannelEvent, Address>();
export const addressOfEvent = (event: ChannelEvent): Address | undefined => addresses.get(event);

export const isEdit = ({ context }: ChannelEvent): boolean => context?.edited === true;

const agentOf = async ({ to }: Session, thread: ChatThread): Promise<Address | undefined> =>
  typeof to === "string" ? { kind: to, name: thread.id } : to(thread);

/** Resolves once the message is stored, or is known to be for no agent. */
export async function receive(
  session: Session,
  { adapter, message, edited }: { adapter: Adapter; message: Message; edited: boolean },
): Promise<void> {
  const { link, state } = session;
  const { author } = message;
  // Two bots would answer each other for ever.
  if (author.isBot === true || author.isSystem) return;
  const thread = threadOf(adapter, message.threadId);
  const sender = senderOf(adapter, author);
  const address = await agentOf(session, thread);
  if (!address) return;
  const [instructs, { questions }, text] = await Promise.all([
    isAmong(session.instruct, sender, thread),
    link.agent(address.kind, address.name).status(),
    withoutMention(adapter, message),
  ]);
  if (!thread.direct) await state.subscribe(thread.id);
  const isWithheld = questions?.some(({ secret }) => secret) && !isStopWord(text);
  const { attachments, omitted } = await download(session, isWithheld ? [] : message.attachments);
  const links = isWithheld ? [] : message.links.flatMap(({ url }) => (text.includes(url) ? [] : url));
  const version = edited ? `${message.metadata.editedAt?.getTime()} ${isWithheld || digest(text)}` : "";
  const event: ChannelEvent<string> = {
    id: `${thread.id} ${message.id} ${version}`,
    source: {
      type: instructs ? "user" : "chat",
      sender: sender.id,
      name: sender.name,
      thread: thread.id,
      ...(thread.direct && { direct: true }),
    },
    content: isWithheld ? WITHHELD : text,
    context: {
      ...(edited && { edited: true }),
      ...(!thread.direct && { mentioned: message.isMention === true }),
      ...(links.length > 0 && { links: links.slice(0, 20) }),
      ...(omitted.length > 0 && { filesNotRead: omitted }),
    },
    ...(attachments.length > 0 && { attachments }),
  };
  addresses.set(event, address);
  await link.deliver(event);
}

const digest = (text: string): string => createHash("sha256").update(text).digest("base64url");

/** Without the bot's name at either end, so that "@bot stop" is a stop word and "@bot 2" picks an option. */
async function withoutMention(adapter: Adapter, { text, isMention }: Message): Promise<string> {
  const whole = text.trim();
  if (!isMention || !whole.includes("@")) return whole;
  const strip = (name: string | undefined): string | undefined => {
    if (!name) return undefined;
    const mention = `@${name.replace(/[^\p{L}\p{N}]/gu, (sign) => `\\u{${sign.codePointAt(0)?.toString(16)}}`)}`;
    const rest = whole.replace(new RegExp(`^${mention}(?![\\w-])[,:]?|${mention}$`, "iu"), "").trim();
    return rest && rest !== whole ? rest : undefined;
  };
  const { userName, botUserId } = adapter;
  // Slack writes a mention with the bot's display name.
  const shownName = async () => (botUserId ? (await adapter.getUser?.(botUserId))?.userName : undefined);
  return strip(userName) ?? strip(botUserId) ?? strip(await shownName()) ?? whole;
}

/** A file that is too large or cannot be fetched is only named, so that the message is not lost with it. */
async function download({ maxBytes, link }: Session, files: readonly Attachment[]) {
  const attachments: { name: string; mediaType: string; data: Uint8Array }[] = [];
  const omitted: string[] = [];
  let room = maxBytes;
  for (const file of files) {
    const name = (file.name ?? file.type).slice(0, 200).toWellFormed();
    const isWanted = attachments.length < MOST_FILES && (file.size ?? 0) <= room;
    const data = isWanted
      ? await bytesOf(file).catch((error: unknown) =>
          link.report(new Error(`A file could not be fetched. ${describeFailure(error)}`)),
        )
      : undefined;
    if (!data || data.length > room) omitted.push(name);
    else {
      room -= data.length;
      attachments.push({ name, mediaType: mediaTypeOf(file), data });
    }
  }
  return { attachments, omitted };
}

async function bytesOf({ data, fetchData }: Attachment): Promise<Uint8Array | undefined> {
  const bytes = data instanceof Blob ? await data.arrayBuffer() : (data ?? (await fetchData?.()));
  return bytes && new Uint8Array(bytes);
}

/** Telegram names no type for a photo, and makes each a JPEG. */
const mediaTypeOf = ({ mimeType = "", type }: Attachment): string =>
  /^[\w.+-]+\/[\w.+-]+/.exec(mimeType)?.[0] ?? (type === "image" ? "image/jpeg" : "application/octet-stream");
