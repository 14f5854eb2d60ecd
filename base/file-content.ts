// Says why a file is not what a model can read. It never guesses an encoding.
import { isUtf8 } from "node:buffer";

const WIDE_MARKS = { "UTF-32": /^(\xff\xfe\0\0|\0\0\xfe\xff)/, "UTF-16": /^(\xff\xfe|\xfe\xff)/ };

interface ImageFormat {
  name: string;
  start: RegExp;
  isWhole(file: Buffer): boolean;
}

/** Other data may follow an image's end. */
const IMAGES: ImageFormat[] = [
  { name: "PNG", start: /^\x89PNG\r\n/, isWhole: (file) => file.includes("IEND") },
  {
    name: "JPEG",
    start: /^\xff\xd8\xff/,
    isWhole: (file) => file.includes(Buffer.of(0xff, 0xd9), Math.max(file.indexOf(Buffer.of(0xff, 0xda)), 0)),
  },
  { name: "GIF", start: /^GIF8[79]a/, isWhole: (file) => file.includes("\0;") },
  { name: "WebP", start: /^RIFF.{4}WEBP/s, isWhole: (file) => file.length >= file.readUInt32LE(4) + 8 },
];

const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
const headOf = (file: Buffer): string => file.toString("latin1", 0, 12);
const isText = (file: Buffer): boolean => isUtf8(file) && !file.includes(0);
const lineEndsIn = (text: string): number => text.length - text.replaceAll("\n", "").length;

/** The media type that an image's bytes have, whatever its name. A `problem` completes "The file …". */
export function imageIn(bytes: Uint8Array): { mediaType: string } | { problem: string } {
  const file = bufferOf(bytes);
  const format = IMAGES.find(({ start }) => start.test(headOf(file)));
  if (format?.isWhole(file)) return { mediaType: `image/${format.name.toLowerCase()}` };
  if (format) return { problem: `is not a whole ${format.name} image: it is cut off or damaged.` };
  if (file.length === 0) return { problem: "is not an image: it is empty." };
  if (isText(file)) return { problem: "is not an image, despite its name: it holds text." };
  return { problem: "is not a PNG, JPEG, GIF or WebP image, despite its name: it has another format." };
}

/** The text up to the first byte that is NUL or not UTF-8, or that starts an unfinished character. */
function leadingText(file: Buffer): string {
  const repaired = Buffer.from(file.toString());
  const fault = file.findIndex((byte, index) => byte === 0 || byte !== repaired[index]);
  const start = fault < 0 ? file : file.subarray(0, fault);
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(start, { stream: true });
}

/** `head` starts the file, and `rest` starts with the byte that is no text. */
function causeOf({ head, rest, line }: { head: string; rest: Buffer; line: number }): string {
  const wide = Object.entries(WIDE_MARKS).find(([, mark]) => mark.test(head));
  if (wide) return `it is ${wide[0]}, by its byte order mark`;
  const image = IMAGES.find(({ start }) => start.test(head));
  if (image) return `it is a ${image.name} image`;
  if (head.startsWith("%PDF-")) return "it is a PDF";
  if (rest.includes(0)) return "it has NUL bytes, so it is binary, or UTF-16 with no byte order mark";
  const byte = rest.toString("hex", 0, 1).toUpperCase();
  return `line ${line} has the byte 0x${byte}, so it is damaged, or has another encoding, such as Latin-1 or Windows-1252`;
}

/** Completes "The file …", unless the file is UTF-8 text. */
export function whyNotText(bytes: Uint8Array): string | undefined {
  const file = bufferOf(bytes);
  if (isText(file)) return undefined;
  const text = leadingText(file);
  const rest = file.subarray(Buffer.byteLength(text));
  return `is not UTF-8 text: ${causeOf({ head: headOf(file), rest, line: 1 + lineEndsIn(text) })}.`;
}

/** Yields all the text before a file's first fault, without a byte order mark. Then it throws what `refuse` gives. */
export async function* decodeText(
  chunks: AsyncIterable<Buffer>,
  refuse: (problem: string) => Error,
): AsyncGenerator<string> {
  const at = { head: "", rest: Buffer.alloc(0), line: 1 };
  let isFirst = true;
  for await (const chunk of chunks) {
    at.head = (at.head + headOf(chunk)).slice(0, 12);
    const bytes = Buffer.concat([at.rest, chunk]);
    const text = isText(bytes) ? bytes.toString() : leadingText(bytes);
    at.rest = bytes.subarray(Buffer.byteLength(text));
    at.line += lineEndsIn(text);
    yield isFirst ? text.replace(/^\ufeff/, "") : text;
    isFirst &&= text === "";
    // Fewer bytes may be the start of a character.
    if (at.rest.length >= 4) break;
  }
  if (at.rest.length > 0) throw refuse(`is not UTF-8 text: ${causeOf(at)}.`);
}
