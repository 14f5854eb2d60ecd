// postal-mime reads what it does not know as Windows-1252, or leaves it encoded, and says nothing. It does not
// give the headers of a mail's parts either, so these notes come from the source.

import { isUtf8 } from "node:buffer";
import type { decodeWords, Email } from "postal-mime";

const TRANSFER_ENCODING = /^content-transfer-encoding:\s*"?([\w-]{1,40})/gim;
const DECODED = /^(base64|quoted-printable|[78]-?bits?|binary)$/;
const TEXT_CHARSET =
  /^content-type:\s*text\/(?:plain|html|calendar)\b(?:.|\r?\n[ \t]){0,500}?charset\s*=\s*["']?([\w.:-]{1,40})/gim;
/** In an encoded word, or in the name of a file. */
const HEADER_CHARSET = /=\?([\w.:-]{1,40})(?:\*[\w-]+)?\?[bq]\?|name(?:\*0)?\*="?([\w.:-]{1,40})'/gi;
const MOST_LABELS = 10;

/** What in a mail has not been decoded, or may have been decoded wrongly. */
export function garblingIn(source: Buffer, email: Email, decode: typeof decodeWords): string[] {
  const raw = source.toString("latin1");
  const labels = (...patterns: RegExp[]): string[] => {
    const found = patterns.flatMap((pattern) =>
      [...raw.matchAll(pattern)].map(([, one, other]) => one ?? other ?? ""),
    );
    return [...new Set(found.map((label) => label.toLowerCase()))].slice(0, MOST_LABELS);
  };
  const notes = [
    ...labels(TRANSFER_ENCODING)
      .filter((label) => !DECODED.test(label))
      .map(
        (label) => `The content of a part in ${label}: that is not decoded, so the part is as it was sent.`,
      ),
    ...labels(TEXT_CHARSET, HEADER_CHARSET)
      .filter((label) => !isKnown(label, decode))
      .map((label) => `Text in the charset ${label}: that is not known, so the text may be garbled.`),
  ];
  const [head = ""] = raw.split(/\r?\n\r?\n/, 1);
  const declaresNone = labels(TEXT_CHARSET).length === 0 && /[\x80-\xff]/.test(email.text ?? "");
  if (!isUtf8(source.subarray(0, head.length)))
    notes.push("Some characters of the headers: they are not UTF-8, so they may be garbled.");
  if (declaresNone && !isUtf8(source.subarray(head.length)))
    notes.push("Some characters of the text: it names no charset and is not UTF-8, so they may be garbled.");
  if (/\r[^\r\n]/.test(head)) notes.push("Some headers, and perhaps the body: their lines end in CR alone.");
  const { subject, from, to, cc, text, attachments } = email;
  if (
    JSON.stringify([subject, from, to, cc, text, attachments.map(({ filename }) => filename)]).includes(
      "\ufffd",
    )
  )
    notes.push("The characters shown as \ufffd: they could not be decoded.");
  if (notes.length === 0 && [subject, text].some(isMisread))
    notes.push(
      "Some characters of the subject or the text: they seem to have been read in the wrong charset.",
    );
  return notes;
}

/** Control characters that no text has, or UTF-8 that was labelled as Latin-1, as in "GrÃ¼n". */
const isMisread = (text = ""): boolean =>
  /[\x80-\x9f]/.test(text) ||
  (/[\xc2-\xf4]/.test(text) && !/[\u0100-\uffff]/.test(text) && isUtf8(Buffer.from(text, "latin1")));

/** Whether the parser supports this charset. If so, it decodes these bytes differently than under an unknown label. */
function isKnown(label: string, decode: typeof decodeWords): boolean {
  const bytes = Buffer.from(Array.from({ length: 128 }, (_, index) => 128 + index)).toString("base64");
  const read = (charset: string): string => decode(`=?${charset}?B?${bytes}?=`);
  return WESTERN.test(label) || read(label) !== read("no-such-charset");
}

/** The labels for which Windows-1252 is right. */
const WESTERN = /^(x-)?((us-?)?ascii|ansi_x3\.4-1968|iso[-_]?8859[-_]1(:1987)?|latin-?1|(cp|windows)-?1252)$/;
