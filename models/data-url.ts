/** The media type and the content of a data URL, or nothing for any other URL. The type may be empty. */
export function readDataUrl(url: string): { mediaType: string; base64: string } | undefined {
  const comma = /^data:/i.test(url) ? url.indexOf(",") : -1;
  if (comma < 0) return undefined;
  const [mediaType = "", ...parameters] = url.slice("data:".length, comma).toLowerCase().split(";");
  const body = url.slice(comma + 1);
  if (parameters.at(-1) !== "base64") return { mediaType, base64: unescaped(body).toString("base64") };
  return { mediaType, base64: body.includes("%") ? unescaped(body).toString() : body };
}

/** Each escape is one byte. `decodeURIComponent` would read them as UTF-8, which an image is not. */
function unescaped(text: string): Buffer {
  const bytes = Buffer.from(text)
    .toString("latin1")
    .replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return Buffer.from(bytes, "latin1");
}
