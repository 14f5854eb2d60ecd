// Makes a model's Markdown into messages that keep its formatting, but ping nobody and hide no link.

import type { Content, Root } from "chat";
import { split } from "../transports/text.ts";

/** Parsing takes quadratic time at worst, so longer text goes as it is written. */
const LONGEST_MARKDOWN = 32_000;

/** A zero-width space. */
const BREAK = "\u200b";
const GROUP_PING = "@(?=everyone|here|channel)";
const ACTIVE_IN_TEXT = new RegExp(`${GROUP_PING}|(?<!\\w)@|@$|<(?!\\s)`, "gi");
/** People copy code, so it is changed only where it would ping. */
const ACTIVE_IN_CODE = new RegExp(`${GROUP_PING}|<(?=@|!(?:everyone|here|channel|group|subteam))`, "gi");

const text = (value: string): Content => ({
  type: "text",
  value: value.replace(ACTIVE_IN_TEXT, `$&${BREAK}`),
});
const paragraph = (children: Content[]): Content => ({ type: "paragraph", children }) as Content;
const root = (children: Content[]): Root => ({ type: "root", children });

const wordsOf = (node: Content): string => {
  if ("value" in node) return node.value;
  if (!("children" in node)) return node.type === "break" ? "\n" : "";
  const isInline = !["blockquote", "list", "listItem", "table", "tableRow"].includes(node.type);
  return node.children.map(wordsOf).join(isInline ? "" : node.type === "tableRow" ? " | " : "\n");
};

/** A link shows where it leads, and only a web address stays a link. */
function shownLink(label: string, url: string): Content[] {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return [text(label || url)];
  const href = new URL(url).href.replace(new RegExp(`${GROUP_PING}|\\|`, "gi"), encodeURIComponent);
  const link: Content = { type: "link", url: href, children: [{ type: "text", value: href }] };
  return url.includes(label) ? [link] : [text(`${label} (`), link, text(")")];
}

function harmless(node: Content, isBlock: boolean): Content[] {
  switch (node.type) {
    case "text":
      return [text(node.value)];
    case "html":
      return [isBlock ? paragraph([text(node.value)]) : text(node.value)];
    case "code":
    case "inlineCode": {
      const lang = node.type === "code" && /^[\w+#-]{1,20}$/.test(node.lang ?? "") && { lang: node.lang };
      return [{ type: node.type, value: node.value.replace(ACTIVE_IN_CODE, `$&${BREAK}`), ...lang }];
    }
    case "link":
      return shownLink(wordsOf(node), node.url);
    case "image":
      return shownLink(node.alt ?? "", node.url);
    case "definition":
      return [paragraph(shownLink(`[${node.identifier}]`, node.url))];
    case "linkReference":
      return [text(`${wordsOf(node)} [${node.identifier}]`)];
    case "imageReference":
    case "footnoteReference":
      return [text(`[${node.identifier}]`)];
    case "footnoteDefinition":
      return [paragraph([text(`[${node.identifier}] ${wordsOf(node)}`)])];
    default: {
      if (!("children" in node)) return [node];
      const holdsBlocks = ["blockquote", "list", "listItem"].includes(node.type);
      return [
        { ...node, children: node.children.flatMap((child) => harmless(child, holdsBlocks)) } as Content,
      ];
    }
  }
}

export interface Format {
  /** The most characters that `render` may give for one message. */
  limit: number;
  parse(markdown: string): Root;
  render(message: Root): string;
}

/** The messages that hold this text. They end between blocks, unless one block is too long by itself. */
export function messagesOf(markdown: string, { limit, parse, render }: Format): Root[] {
  const sizeOf = (block: Content): number => render(root([block])).length + 2;
  /** Escapes lengthen a text, so a part that turns out too long is split again. */
  const inParts = (words: string, wrap: (part: string) => Content, max = limit - 50): Content[] =>
    split(words, { max }).flatMap((part) =>
      sizeOf(wrap(part)) <= limit ? wrap(part) : inParts(part, wrap, max / 2),
    );
  const asText = (words: string): Content[] => inParts(words, (part) => paragraph([text(part)]));

  function fitted(block: Content): Content[] {
    if (sizeOf(block) <= limit) return [block];
    if (block.type === "code") return inParts(block.value, (value) => ({ ...block, value }));
    if (block.type !== "list" || block.children.length < 2) return asText(wordsOf(block));
    const half = block.children.length >> 1;
    return [
      { ...block, children: block.children.slice(0, half) },
      { ...block, children: block.children.slice(half), start: (block.start ?? 1) + half },
    ].flatMap(fitted);
  }

  function blocks(): Content[] {
    const whole = markdown.toWellFormed();
    if (whole.length > LONGEST_MARKDOWN) return asText(whole);
    try {
      return parse(whole).children.flatMap((node) => harmless(node, true).flatMap(fitted));
    } catch {
      // It is nested too deeply for the stack.
      return asText(whole);
    }
  }

  const messages: { blocks: Content[]; size: number }[] = [];
  for (const block of blocks()) {
    const size = sizeOf(block);
    const last = messages.at(-1);
    if (!last || last.size + size > limit) messages.push({ blocks: [block], size });
    else {
      last.blocks.push(block);
      last.size += size;
    }
  }
  return messages.map((message) => root(message.blocks));
}

/** For a card, whose text each platform reads as markup of its own: nothing that any of them acts on. */
export const plainly = (words: string): string =>
  words.replace(/[^\p{L}\p{M}\p{N}\p{Extended_Pictographic},.'?!()$€£%+-]+/gu, " ").trim();

/** Text in a code block that it cannot end. */
export function fenced(code: string): string {
  const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${code}\n${fence}`;
}
