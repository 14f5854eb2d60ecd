export const chunk = (type: "status" | "response" | "query", data: unknown): string =>
  JSON.stringify({ type, data });

const WRAPPER_BYTES = chunk("response", "").length;

/** `response` chunks of at most `bytes` each, cut between code points. An empty text has none. */
export function responseChunks(text: string, bytes: number): string[] {
  const whole = chunk("response", text);
  if (Buffer.byteLength(whole) <= bytes) return text ? [whole] : [];
  const chunks: string[] = [];
  let [start, end, size] = [0, 0, WRAPPER_BYTES];
  for (const character of text) {
    const cost = Buffer.byteLength(JSON.stringify(character)) - '""'.length;
    if (size + cost > bytes) {
      chunks.push(chunk("response", text.slice(start, end)));
      [start, size] = [end, WRAPPER_BYTES];
    }
    size += cost;
    end += character.length;
  }
  return [...chunks, chunk("response", text.slice(start))];
}
