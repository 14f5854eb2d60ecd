import { z } from "zod";
import { mediaTypeOf } from "../../base/attachment.ts";
import { explain } from "../../base/validation.ts";
import { jsonIn } from "../channels/payload.ts";
import { ProtocolFailure } from "./failure.ts";

/** The fields that a payload may set. All others are dropped, so a caller cannot choose how its prompt is routed. */
export interface Prompt {
  content: string;
  attachments?: { mediaType: string; name: string; data: Uint8Array }[];
}

// The protocol skips four kinds of white space before a `{`, and a byte order mark is not among them.
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const ENVELOPE = /^[\t\n\r ]*\{/;

/** `Buffer` would also read the URL alphabet, white space and missing padding, which the protocol forbids. */
const isBase64 = (text: string): boolean => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text);

const envelopeSchema = z.object({
  prompt: z.string().regex(/\S/, "expected some text"),
  attachments: z
    .array(
      z.object({
        filename: z.string().min(1),
        content: z.string().refine(isBase64, "expected padded base64 in the standard alphabet"),
      }),
    )
    .nullish(),
});

const refuse = (problem: string): never => {
  throw new ProtocolFailure("bad_request", problem);
};

/** Reads plain text or a JSON envelope. */
export function readPrompt(data: Uint8Array, accepted: { bytes: number; attachments: boolean }): Prompt {
  if (data.length > accepted.bytes)
    refuse(`It takes ${data.length} bytes, and max_payload is ${accepted.bytes}.`);
  const text = decode(data);
  const envelope = ENVELOPE.test(text)
    ? (jsonIn(text) ?? refuse("It starts with { but is not JSON."))
    : { prompt: text };
  const parsed = envelopeSchema.safeParse(envelope);
  if (!parsed.success) return refuse(explain(parsed.error));
  const { prompt: content, attachments } = parsed.data;
  if (!attachments?.length) return { content };
  if (!accepted.attachments) refuse("This agent takes no attachments.");
  return {
    content,
    attachments: attachments.map(({ filename, content }) => ({
      name: filename,
      mediaType: mediaTypeOf(filename),
      data: Buffer.from(content, "base64"),
    })),
  };
}

function decode(data: Uint8Array): string {
  try {
    return utf8.decode(data);
  } catch {
    return refuse("It is not UTF-8.");
  }
}
