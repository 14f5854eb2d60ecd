import { readDataUrl } from "../data-url.ts";
import type { LanguageModel, PromptPart, SupportedUrls } from "./language-model.ts";

export interface ImageSupport {
  version: LanguageModel["specificationVersion"];
  supportedUrls: SupportedUrls;
}

/** A link that the provider does not fetch goes as text. We never fetch it, since it may name a private host. */
export function imagePart(url: string, { version, supportedUrls }: ImageSupport): PromptPart {
  const { mediaType, base64: data } = readDataUrl(url) ?? {};
  if (mediaType) {
    return { type: "file", mediaType, data: version === "v3" ? data : { type: "data", data } };
  }
  if (URL.canParse(url)) {
    const link = new URL(url);
    // Gemini needs a type, and its provider guesses JPEG too.
    const guess = `image/${/\.(png|webp|gif|bmp)$/i.exec(link.pathname)?.[1]?.toLowerCase() ?? "jpeg"}`;
    const patterns = ["*", "*/*", "image/*", guess].flatMap((type) => supportedUrls[type] ?? []);
    if (patterns.some((pattern) => link.href.search(pattern) >= 0))
      return { type: "file", mediaType: guess, data: version === "v3" ? link : { type: "url", url: link } };
  }
  return { type: "text", text: `(An image that you cannot see is at ${url.toWellFormed()})` };
}
