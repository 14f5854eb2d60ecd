import { messageOf } from "../../base/error.ts";
import { type OutgoingMessage, TransportError } from "../../plugins/messaging/index.ts";
import { type Attachment, compose, cut, type Limit, nameFiles, split } from "./text.ts";

type Upload = Extract<Attachment, { data: Uint8Array }>;

/** One conversation on a service that takes a message in several requests. */
export interface Conversation {
  /** For the text of one request. */
  limit: Limit;
  /** The largest file, if the service publishes that. */
  maxFileBytes?: number;
  /** `first` is false for the parts that follow, which need not notify the person again. */
  say(text: string, first: boolean): Promise<unknown>;
  /** Sends the first part with the card. If the service refuses that, `say` sends it without. */
  show?: ((text: string) => Promise<unknown>) | undefined;
  upload(file: Upload): Promise<unknown>;
}

/** Text that would fill more requests than this is cut, so that one message cannot flood a chat. */
const FULL_PARTS = 4;

/** Sends a message's text, and then its files. A file that the service refuses is named instead. */
export async function sendInParts(message: OutgoingMessage, conversation: Conversation): Promise<"sent"> {
  const { limit, maxFileBytes = Number.POSITIVE_INFINITY, say, show, upload } = conversation;
  const fits = (file: Attachment): file is Upload => "data" in file && file.data.length <= maxFileBytes;
  const named = message.attachments.filter((file) => !fits(file));
  const [first = "", ...rest] = split(
    compose(message, named, { ...limit, max: limit.max * FULL_PARTS }),
    limit,
  );

  if (!show || (await isRefused(show(first)))) await say(first, true);
  try {
    for (const part of rest) await say(part, false);
    const refused: Upload[] = [];
    for (const file of message.attachments.filter(fits))
      if (await isRefused(upload(file))) refused.push(file);
    if (refused.length > 0) await say(cut(nameFiles(refused), limit), false);
  } catch (cause) {
    // Not `retry`, whatever the service said: another attempt would repeat the first part.
    throw new TransportError("unknown", `Only part of the message was sent. ${messageOf(cause)}`, { cause });
  }
  return "sent";
}

async function isRefused(request: Promise<unknown>): Promise<boolean> {
  try {
    await request;
    return false;
  } catch (error) {
    if (error instanceof TransportError && error.outcome === "refused") return true;
    throw error;
  }
}
