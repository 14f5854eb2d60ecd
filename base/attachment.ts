import { createHash } from "node:crypto";
import { extname } from "node:path";
import { z } from "zod";

const MEDIA_TYPES: Record<string, string> = {
  ".png": "image/png",
  ".jpg": "image/jpeg",
  ".jpeg": "image/jpeg",
  ".gif": "image/gif",
  ".webp": "image/webp",
  ".svg": "image/svg+xml",
  ".pdf": "application/pdf",
  ".zip": "application/zip",
  ".json": "application/json",
  ".csv": "text/csv",
  ".html": "text/html",
  ".md": "text/markdown",
  ".txt": "text/plain",
};

export const mediaTypeOf = (name: string): string =>
  MEDIA_TYPES[extname(name).toLowerCase()] ?? "application/octet-stream";

export const attachmentSchema = z.union([
  z.object({ mediaType: z.string(), name: z.string().optional(), url: z.string() }),
  z.object({ mediaType: z.string(), name: z.string().optional(), blob: z.string() }),
]);

/** A file that goes with an event or a message: a URL, or a blob that is stored with the agent. */
export type Attachment = z.infer<typeof attachmentSchema>;

export const isImage = ({ mediaType }: Pick<Attachment, "mediaType">): boolean =>
  /^image\/(png|jpeg|gif|webp)$/.test(mediaType);

export const BLOB_NAME = /^[0-9a-f]{64}$/;

export const blobName = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex");

/** What `context.show()` returns. */
export class Shown {
  readonly value: unknown;
  readonly images: Attachment[];

  constructor(value: unknown, images: Attachment[]) {
    this.value = value;
    this.images = images;
  }
}
