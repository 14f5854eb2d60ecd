import { createHash } from "node:crypto";
import type { Address, Attachment, Email } from "postal-mime";
import type { ChannelEvent } from "../../plugins/channels/index.ts";
import { garblingIn } from "./garbling.ts";
import { loadReaders } from "./libraries.ts";
import { type MailKind, mailKindOf } from "./mail-kind.ts";
import { recipientsOf } from "./recipients.ts";

/** A mail's sender or recipient. */
export interface MailAddress {
  name?: string;
  address: string;
}

/** The content of an email event. The sender controls every field but `mailbox` and `uid`. */
export interface Mail {
  /** With `uid`, it lets a tool flag, move or fetch the mail. */
  mailbox: string;
  uid: number;
  kind: MailKind;
  subject: string;
  from?: MailAddress;
  replyTo?: MailAddress[];
  to: MailAddress[];
  cc: MailAddress[];
  /** ISO 8601. If the mail has no readable date, it is when the server received it. */
  date?: string;
  /** Each id has its angle brackets. All mail in a conversation has the same `root`. */
  thread: { messageId?: string; inReplyTo?: string; references: string[]; root?: string };
  /**
   * What is missing from this event or may be garbled, and why. Charsets that browsers lack, such as UTF-7, and
   * uuencode are not decoded. Some Node releases, such as 20.20, also misread Windows-1252's `€` and curly quotes.
   */
  omitted?: string[];
  /** An invitation, or an answer to one, as iCalendar text. */
  calendar?: string;
  /** The plain text, or else the HTML as text, up to 50,000 characters. */
  text: string;
}

/** A mail as the server gave it. */
export interface FetchedMail {
  mailbox: string;
  uid: number;
  received?: Date | undefined;
  source: Buffer;
  /** Whether `source` is only the start of the mail. */
  cut?: boolean;
}

export interface Reading {
  self: readonly string[];
  /** Default: no address is. */
  isDeclared?(email: string): Promise<boolean>;
  maxAttachments: number;
  maxAttachmentBytes: number;
}

const MAX_TEXT = 50_000;
const MAX_HTML = 1_000_000;
const MAX_NOTES = 40;

/** Turns any bytes into an event. What cannot be read is named in `omitted`. */
export async function readMail(fetched: FetchedMail, reading: Reading): Promise<ChannelEvent<Mail>> {
  const { mailbox, uid, source, cut, received } = fetched;
  const omitted = cut ? [`All after the first ${source.length} bytes: the mail is too large.`] : [];
  const [, { decodeWords }] = await loadReaders();
  const lines = withLineFeeds(source);
  const email = await parse(lines, omitted);
  omitted.push(...garblingIn(lines, email, decodeWords));
  const clip = (what: string, text: string) => {
    if (text.length > MAX_TEXT) omitted.push(`The ${what} after its first ${MAX_TEXT} characters.`);
    return text.slice(0, MAX_TEXT).toWellFormed();
  };
  const text = clip("text", email.text?.replace(/\r\n?/g, "\n").trim() ?? "");
  const calendar = clip("calendar", calendarOf(email));

  const attachments = [];
  for (const part of email.attachments) {
    const file = toFile(part);
    const reason =
      (cut && part === email.attachments.at(-1) && "it may be incomplete") ||
      (file.data.length > reading.maxAttachmentBytes && `it is over ${reading.maxAttachmentBytes} bytes`) ||
      (attachments.length >= reading.maxAttachments && "there are too many");
    if (!reason) attachments.push(file);
    else if (omitted.length < MAX_NOTES)
      omitted.push(`Attachment ${file.name ?? file.mediaType}: ${reason}.`);
  }

  const [from] = addressesOf(email.from && [email.from]);
  const [to, cc] = [addressesOf(email.to), addressesOf(email.cc)];
  const named = [...to, ...cc].map(({ address }) => address);
  const { kind, parties } = await place(email, recipientsOf({ ...email, named }, reading.self), reading);
  return {
    // Not the Message-ID, which anyone can reuse, nor the uid, which changes when a mailbox is rebuilt.
    id: createHash("sha256").update(source).digest("hex"),
    source: { type: "email", ...(from && { sender: from.address }) },
    content: {
      mailbox,
      uid,
      kind,
      subject: email.subject ?? "",
      from,
      replyTo: email.replyTo && addressesOf(email.replyTo),
      to,
      cc,
      date: new Date(email.date ?? Number.NaN).toJSON() ?? received?.toJSON(),
      thread: threadOf(email),
      ...(omitted.length > 0 && { omitted }),
      ...(calendar && { calendar }),
      text,
    },
    attachments,
    parties,
  };
}

/** What a mail is, and between whom. */
async function place(
  email: Email,
  recipients: string[],
  { self, isDeclared }: Reading,
): Promise<{ kind: MailKind; parties: ChannelEvent["parties"] }> {
  const from = email.from?.address?.toLowerCase();
  if (!from || !(await isDeclared?.(from)))
    return { kind: mailKindOf(email, { self }), parties: { to: recipients } };
  const found = await Promise.all(recipients.map((each) => each !== from && isDeclared?.(each)));
  const others = recipients.filter((_, index) => found[index]);
  return others.length > 0
    ? { kind: mailKindOf(email, { self, declared: "both" }), parties: { from, to: others } }
    : { kind: mailKindOf(email, { self, declared: "sender" }), parties: { to: recipients } };
}

/** Classic Mac OS ends lines with CR, and the parser would take such a mail for one header. A server may add a last CRLF. */
const withLineFeeds = (source: Buffer): Buffer =>
  source.subarray(0, -1).includes("\n")
    ? source
    : Buffer.from(source.map((byte) => (byte === 0x0d ? 0x0a : byte)));

/** The whole mail with its HTML as text, or else its headers alone, or else nothing. */
async function parse(source: Buffer, omitted: string[]): Promise<Email> {
  const [, { default: PostalMime }, { convert }] = await loadReaders();
  try {
    const email = await PostalMime.parse(source);
    if (email.text?.trim() || !email.html) return email;
    if (email.html.length > MAX_HTML) omitted.push(`The HTML after its first ${MAX_HTML} characters.`);
    const text = convert(email.html.slice(0, MAX_HTML), {
      wordwrap: false,
      limits: { maxDepth: 200 },
      selectors: [
        { selector: "img", format: "skip" },
        { selector: "a", options: { hideLinkHrefIfSameAsText: true } },
        // By default the cells of a table run together.
        ...["td", "th"].map((selector) => ({
          selector,
          format: "block",
          options: { leadingLineBreaks: 1, trailingLineBreaks: 1 },
        })),
      ],
    });
    return { ...email, text };
  } catch {
    omitted.push("The body: it could not be read.");
    const [head = ""] = source.toString("utf8", 0, 65_536).split(/\r?\n\r?\n/, 1);
    return PostalMime.parse(head).catch(() => ({ headers: [], headerLines: [], attachments: [] }));
  }
}

const addressesOf = (list: Address[] = []): MailAddress[] =>
  list
    .flatMap((entry) => entry.group ?? [entry])
    .map(({ name, address = "" }) => ({ ...(name && { name }), address }));

function threadOf(email: Email): Mail["thread"] {
  const ids = (header = ""): string[] => header.match(/<[^<>\s]+>/g) ?? [];
  const [messageId = email.messageId] = ids(email.messageId);
  const [inReplyTo] = ids(email.inReplyTo);
  const references = ids(email.references);
  return { messageId, inReplyTo, references, root: references[0] ?? inReplyTo ?? messageId };
}

function calendarOf({ attachments }: Email): string {
  const part = attachments.find(({ mimeType }) => /^(text\/calendar|application\/ics)$/.test(mimeType));
  // iCalendar folds long lines, even inside a word.
  return part ? new TextDecoder().decode(toFile(part).data).replace(/\r?\n[ \t]/g, "") : "";
}

const toFile = ({ filename, mimeType, content }: Attachment) => ({
  ...(filename && { name: filename }),
  // The runtime would refuse the whole event for one malformed type.
  mediaType: /^[\w.+-]+\/[\w.+-]+$/.test(mimeType) ? mimeType : "application/octet-stream",
  data: typeof content === "string" ? Buffer.from(content) : new Uint8Array(content),
});
