import type { Card } from "../../plugins/messaging/index.ts";
import { cut, escaped, oneLine, escapedLength as size } from "./text.ts";

/** Slack's rule on escaping covers every text object, so even plain text is escaped. */
const plain = (text: string) => ({ type: "plain_text", text: escaped(text).toWellFormed(), emoji: false });

/** A card as Slack's blocks, or nothing if it is too large for them. */
export function blocksOf({ title, body = "", fields = [], links = [] }: Card): object[] | undefined {
  const pairs = fields.map(({ label, value }) => `${label}: ${value}`);
  const fits =
    size(title) <= 150 &&
    size(body) <= 3000 &&
    pairs.every((pair) => size(pair) <= 2000) &&
    links.every(({ url }) => url.length <= 3000);
  if (!fits) return undefined;

  const blocks: object[] = [{ type: "header", text: plain(title) }];
  if (body.trim()) blocks.push({ type: "section", text: plain(body) });
  for (let start = 0; start < pairs.length; start += 10) {
    blocks.push({ type: "section", fields: pairs.slice(start, start + 10).map(plain) });
  }
  const elements = links.map(({ label, url }) => ({
    type: "button",
    text: plain(cut(oneLine(label) || url, { max: 75, size })),
    url,
  }));
  if (elements.length > 0) blocks.push({ type: "actions", elements });
  return blocks;
}
