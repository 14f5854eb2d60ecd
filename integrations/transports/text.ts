import { type OutgoingMessage, TransportError } from "../../plugins/messaging/index.ts";

export type Attachment = OutgoingMessage["attachments"][number];

/** How much text a service takes. */
export interface Limit {
  max: number;
  /** How the service counts. Default: UTF-16 units. */
  size?: (text: string) => number;
}

// ASCII, because "…" would switch a whole SMS to an encoding that costs twice as much.
const CUT = "... (cut)";
/** Making one loads tables for some milliseconds, which an import should not pay. */
let graphemes: Intl.Segmenter | undefined;
const units = (text: string): number => text.length;

export const oneLine = (text: string): string => text.replace(/[\s\p{Cc}]+/gu, " ").trim();

/** All that Slack's markup and an XML element need escaped. */
export const escaped = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const escapedLength = (text: string): number => escaped(text).length;

/** The longest start of `text` that fits, and that ends between two characters as a reader sees them. */
function head(text: string, { max, size = units }: Limit): string {
  let end = 0;
  let used = 0;
  for (const point of text) {
    used += size(point);
    if (used > max) break;
    end += point.length;
  }
  // A single character can be over the limit, with enough combining marks. It is cut between them.
  graphemes ??= new Intl.Segmenter(undefined, { granularity: "grapheme" });
  return text.slice(0, graphemes.segment(text).containing(end)?.index || end);
}

/** `text` if it fits, or else its start and a mark that says so. */
export function cut(text: string, { max, size = units }: Limit): string {
  return size(text) <= max ? text : head(text, { max: max - size(CUT), size }) + CUT;
}

/** Parts that each fit. They end at a line or a word, if one ends near the limit. */
export function split(text: string, limit: Limit): string[] {
  const parts: string[] = [];
  for (let rest = text; rest; ) {
    const most = head(rest, limit);
    const gaps = most === rest ? [] : [most.lastIndexOf("\n"), most.lastIndexOf(" ")];
    const part = most.slice(
      0,
      gaps.find((gap) => gap > most.length * 0.8),
    );
    parts.push(part);
    rest = rest.slice(part.length).replace(/^[ \n]/, "");
  }
  return parts.filter((part) => part.trim());
}

/** A line for each file that is not uploaded. */
export const nameFiles = (files: readonly Attachment[]): string =>
  files
    .map((file) =>
      "url" in file ? `File: ${oneLine(file.name)} ${file.url}` : `File not sent: ${oneLine(file.name)}`,
    )
    .join("\n");

/** The title, the text and the names of the files in `named`, within a limit. The text is cut before the names are. */
export function compose(message: OutgoingMessage, named: readonly Attachment[], limit: Limit): string {
  const { title = "", text, attachments } = message;
  const { max, size = units } = limit;
  const words = (text.startsWith(title) ? text : `${title}\n\n${text}`).trim();
  const room = Math.max(max / 2, max - size(words) - size("\n\n"));
  const names = named.length > 0 ? `\n\n${cut(nameFiles(named), { max: room, size })}` : "";
  const whole =
    (cut(words, { max: max - size(names), size }) + names).trim() ||
    cut(attachments.map(({ name }) => oneLine(name)).join("\n"), limit);
  if (!whole) throw new TransportError("refused", "The message is empty.");
  return whole.toWellFormed();
}
