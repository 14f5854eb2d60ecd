import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { decodeText, imageIn, whyNotText } from "../../base/file-content.ts";

const bytes = (latin1) => Buffer.from(latin1, "latin1");
const decode = (chunks) => text(decodeText(Readable.from(chunks), (problem) => new Error(problem)));
const oneByOne = (file) => [...file].map((byte) => Buffer.of(byte));

test.each([
  ["\xff\xfea\0b\0", "it is UTF-16"],
  ["\xfe\xff\0a\0b", "it is UTF-16"],
  ["\xff\xfe\0\0a\0\0\0", "it is UTF-32"],
  ["a\0b\0", "NUL bytes"],
  ["one\r\ncaf\xe9 au lait", "line 2 has the byte 0xE9"],
  ["\xef\xbf\xbd\n\n\xe2\x82", "line 3 has the byte 0xE2"],
])("%j is not text, however it arrives: %s", async (content, cause) => {
  expect(whyNotText(bytes(content))).toContain(cause);
  await expect(decode([bytes(content)])).rejects.toThrow(cause);
  await expect(decode(oneByOne(bytes(content)))).rejects.toThrow(cause);
});

test("text may be cut anywhere, and loses only its first byte order mark", async () => {
  const pieces = [];
  const chunks = Readable.from(oneByOne(Buffer.from("\ufeffé😀\ufeff\ufffd")));
  for await (const piece of decodeText(chunks, Error)) pieces.push(piece);
  expect(pieces.join("")).toBe("é😀\ufeff\ufffd");
});

test.each([
  ["", { problem: "is not an image: it is empty." }],
  ["\x89PNG\r\n\x1a\nIHDR", { problem: "is not a whole PNG image: it is cut off or damaged." }],
  ["RIFF\xff\0\0\0WEBP", { problem: "is not a whole WebP image: it is cut off or damaged." }],
  ["\xff\xd8\xff\xda\0\xff\xd9", { mediaType: "image/jpeg" }],
])("the bytes %j tell what image they are", (content, expected) => {
  expect(imageIn(bytes(content))).toEqual(expected);
});
