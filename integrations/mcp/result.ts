import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { ToolContext } from "../../actors/index.ts";
import type { Attachment } from "../../base/attachment.ts";
import { isImage, Shown } from "../../base/attachment.ts";
import { messageOf, SafepointError } from "../../base/error.ts";
import { parseJson } from "../../base/json.ts";
import type { Mask } from "../../base/masking/mask.ts";

const optionalText = z.string().optional().catch(undefined);
const about = { uri: z.string(), mimeType: optionalText };

const partSchema = z.union([
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.enum(["image", "audio"]), data: z.string(), mimeType: z.string() }),
  z.object({ type: z.literal("resource_link"), ...about, name: optionalText, description: optionalText }),
  z.object({
    type: z.literal("resource"),
    resource: z.union([z.object({ ...about, text: z.string() }), z.object({ ...about, blob: z.string() })]),
  }),
]);

const resultSchema = z.object({
  content: z.array(z.unknown()).catch([]),
  structuredContent: z.unknown().optional(),
  isError: z.boolean().catch(false),
});

interface Piece {
  text: string;
  images?: Attachment[];
}

/** What a tool returns for the server's result. It throws only if the server says that the call failed. */
export async function readResult(result: unknown, context: ToolContext, mask: Mask): Promise<unknown> {
  const { content, structuredContent, isError } = resultSchema.parse(result);
  const keep = (file: File): Promise<Piece> | Piece =>
    isError ? { text: `(A file of type ${file.mediaType} is left out.)` } : store(file, context);
  const pieces = await Promise.all(content.map((part) => readPart(part, keep, mask)));
  const lines = pieces.map(({ text }) => text);
  // Most servers repeat it as text, but need not. It is not checked against the tool's `outputSchema`.
  if (structuredContent != null && !lines.some((line) => spells(line, structuredContent)))
    lines.push(JSON.stringify(structuredContent));
  const text = mask.text(lines.join("\n"));
  if (isError) throw new SafepointError("mcp_failed", text || "The tool failed, and gave no reason.");
  const images = pieces.flatMap((piece) => piece.images ?? []);
  return images.length > 0 ? new Shown(text, images) : text || undefined;
}

interface File {
  name: string;
  mediaType: string;
  base64: string;
}

function readPart(
  raw: unknown,
  keep: (file: File) => Promise<Piece> | Piece,
  mask: Mask,
): Promise<Piece> | Piece {
  const { data: part } = partSchema.safeParse(raw);
  if (!part) return { text: "(A part of the result is of an unknown form, and is left out.)" };
  if (part.type === "text") return { text: part.text };
  if (part.type === "resource_link") {
    const { type: _, ...link } = part;
    return { text: `Resource link: ${JSON.stringify(link)}` };
  }
  if (part.type !== "resource") return keep({ name: part.type, mediaType: part.mimeType, base64: part.data });
  const { resource } = part;
  if ("text" in resource) return { text: `Resource ${resource.uri}:\n${resource.text}` };
  const name =
    /([^/:]+)\/*$/.exec(
      mask
        .text(resource.uri)
        .replace(/[?#].*/s, "")
        .slice(-200),
    )?.[1] ?? "file";
  return keep({ name, mediaType: resource.mimeType ?? "application/octet-stream", base64: resource.blob });
}

/** The call has done its work, so a file that cannot be kept must not make it seem to have failed. */
async function store({ name, mediaType, base64 }: File, context: ToolContext): Promise<Piece> {
  const data = Buffer.from(base64, "base64");
  try {
    const shown = isImage({ mediaType }) && (await context.show(undefined, [{ mediaType, data }]));
    if (shown instanceof Shown)
      return { text: `Image: ${JSON.stringify(shown.images[0])}`, images: shown.images };
    return { text: `Attachment: ${JSON.stringify(await context.attach({ name, mediaType, data }))}` };
  } catch (error) {
    return { text: `(A file of type ${mediaType} could not be kept. ${messageOf(error)})` };
  }
}

function spells(text: string, value: unknown): boolean {
  try {
    return isDeepStrictEqual(parseJson(text), value);
  } catch {
    return false;
  }
}
