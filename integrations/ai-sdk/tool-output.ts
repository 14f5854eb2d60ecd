import type { ToolContext } from "../../actors/index.ts";
import { isImage } from "../../base/attachment.ts";
import { toText } from "../../base/text.ts";
import { readDataUrl } from "../../models/data-url.ts";

/** What an AI SDK tool's `toModelOutput` returns, in version 6 or 7. */
export type ModelOutput =
  | { type: "text" | "json" | "error-text" | "error-json"; value: unknown }
  | { type: "execution-denied"; reason?: string }
  | { type: "content"; value: readonly Part[] };

type Bytes = string | Uint8Array | ArrayBuffer;

interface Part {
  type: string;
  text?: string;
  url?: string;
  mediaType?: string;
  /** Version 6 gives base64. Version 7 also has an object that says where the file is. */
  data?: string | { type: string; data?: Bytes; url?: URL; text?: string };
}

type Image = Parameters<ToolContext["show"]>[1][number];

/** Gives what a tool's `run` should return, or throws what it should throw. */
export function toResult(output: ModelOutput, context: ToolContext): unknown {
  switch (output.type) {
    case "text":
    case "json":
      return output.value;
    case "error-text":
    case "error-json":
      throw new Error(toText(output.value));
    case "execution-denied":
      throw new Error(`The call was denied. ${output.reason ?? ""}`.trim());
    case "content": {
      const parts = output.value.map(readPart);
      const text = parts.filter((part) => typeof part === "string").join("\n");
      const images = parts.filter((part) => typeof part !== "string");
      return context.show(text || undefined, images);
    }
    default:
      throw new Error('The tool ran, but its toModelOutput must return { type: "text", value } or the like.');
  }
}

function readPart(part: Part): string | Image {
  const source = typeof part.data === "object" ? part.data : { ...part, data: part.data };
  const { mediaType = "" } = part;
  if (source.text !== undefined) return source.text;
  if (source.data !== undefined && isImage({ mediaType })) return { mediaType, data: bytesOf(source.data) };
  const url = String(source.url ?? "");
  const { mediaType: inlineType = "", base64 = "" } = readDataUrl(url) ?? {};
  if (isImage({ mediaType: inlineType })) return { mediaType: inlineType, data: bytesOf(base64) };
  if (url && !url.startsWith("data:")) return `[A file at ${url}]`;
  return `[Content that cannot be shown: ${mediaType || inlineType || part.type}]`;
}

const bytesOf = (data: Bytes): Uint8Array =>
  typeof data === "string" ? Buffer.from(data, "base64") : new Uint8Array(data);
