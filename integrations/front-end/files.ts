// Files on their way from the browser to an agent, and back.

import type { AgentHandle, Attachment, Envelope } from "../../actors/index.ts";
import { isImage } from "../../base/attachment.ts";
import { hasCode } from "../../base/error.ts";
import { readDataUrl } from "../../models/data-url.ts";
import { type FrontEndOptions, PRIVATE, Refusal } from "./http.ts";

/** A file as a browser names it. */
export interface FileRef {
  url: string;
  mediaType?: string | null | undefined;
  name?: string | null | undefined;
}

export type Upload = NonNullable<Envelope["attachments"]>[number];

/** The end of a stored file's path. It captures the chat's id, still encoded, and the blob. */
export const FILE_PATH = /\/([^/]+)\/files\/([0-9a-f]{64})$/;

/** Where the page gets a file. `chatPath` is `{api}/{chatId}`. */
export const fileUrl = (file: Attachment, chatPath: string): string =>
  "url" in file ? file.url : `${chatPath}/files/${file.blob}?type=${encodeURIComponent(file.mediaType)}`;

/** Takes a data URL, the URL of a file that this agent has, as when a message is edited, or one that the app allows. */
export async function uploadOf(
  agent: AgentHandle,
  { url, mediaType: given, name }: FileRef,
  { allowFileUrl }: Pick<FrontEndOptions, "allowFileUrl">,
): Promise<Upload> {
  const inline = readDataUrl(url);
  const mediaType = (given || inline?.mediaType || "application/octet-stream").toLowerCase();
  const about = { mediaType, ...(name && { name }) };
  if (inline) return { ...about, data: Buffer.from(inline.base64, "base64") };
  const blob = FILE_PATH.exec(url.split("?")[0] ?? "")?.[2];
  if (blob) return { ...about, data: await open(agent, blob) };
  if (URL.canParse(url) && allowFileUrl?.(new URL(url))) return { ...about, url };
  throw new Refusal(400, "A file must come as a data URL. The server takes no other URL (allowFileUrl).");
}

const open = (agent: AgentHandle, blob: string): Promise<Uint8Array> =>
  agent.open({ blob }).catch((error: unknown) => {
    throw hasCode(error, "invalid_request") ? new Refusal(404, "This chat has no such file.") : error;
  });

/** Only a plain image is shown in place. Any other file is a download, so none can run a script on the app's origin. */
export async function fileResponse(agent: AgentHandle, blob: string, request: Request): Promise<Response> {
  const mediaType = new URL(request.url).searchParams.get("type") ?? "";
  const isShown = isImage({ mediaType });
  const headers = {
    ...PRIVATE,
    "content-type": isShown ? mediaType : "application/octet-stream",
    "content-disposition": isShown ? "inline" : "attachment",
    "content-security-policy": "default-src 'none'; sandbox",
  };
  return new Response((await open(agent, blob)) as Uint8Array<ArrayBuffer>, { headers });
}
