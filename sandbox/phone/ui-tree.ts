import { XMLParser } from "fast-xml-parser";
import { z } from "zod";
import type { Mask } from "../../base/masking/mask.ts";

const TEXT_CHARS = 1000;
const DEEPEST_INDENT = 12;
const FLAGS = ["clickable", "long-clickable", "scrollable", "focused", "selected", "password"];

const nodeSchema = z.object({
  attributes: z.record(z.string(), z.string()).default({}),
  get node() {
    return z.array(nodeSchema).default([]);
  },
});
const dumpSchema = z.object({ hierarchy: nodeSchema });
type Node = z.output<typeof nodeSchema>;

const parser = new XMLParser({
  ignoreAttributes: false,
  attributeNamePrefix: "",
  attributesGroupName: "attributes",
  isArray: (name) => name === "node",
  trimValues: false,
  // This also turns on numeric references, which is how a line end or an emoji is written.
  htmlEntities: true,
  maxNestedTags: 500,
});

export interface TreeOptions {
  mask: Mask;
  /** The elements to skip. */
  offset: number;
  /** About the most characters to return. At least one element is shown. */
  chars: number;
}

/** One line for each element that says something or can be used, indented under those that hold it. */
export function describeWindow(xml: string, { mask, offset, chars }: TreeOptions): string {
  const roots = readDump(xml).node;
  const lines = roots.flatMap((root) => linesOf(root, 0, mask));
  if (lines.length === 0) return "The screen has no elements that can be read. Take a screenshot.";
  if (offset >= lines.length) return `(The screen has only ${lines.length} elements.)`;
  let text = `App: ${word(roots[0]?.attributes.package ?? "unknown", mask)}`;
  for (const [index, line] of lines.slice(offset).entries()) {
    if (index > 0 && text.length + line.length >= chars)
      return `${text}\n… (There are ${lines.length} elements. Read more from offset ${offset + index}.)`;
    text += `\n${line}`;
  }
  return text;
}

function readDump(xml: string): Node {
  try {
    return dumpSchema.parse(parser.parse(xml)).hierarchy;
  } catch (cause) {
    // The parser's message may quote the dump, and so a password.
    throw new Error("The phone's description of its screen cannot be read. Take a screenshot.", { cause });
  }
}

function linesOf({ attributes, node }: Node, depth: number, mask: Mask): string[] {
  const line = describe(attributes, mask);
  const below = node.flatMap((child) => linesOf(child, line ? depth + 1 : depth, mask));
  return line ? [" ".repeat(Math.min(depth, DEEPEST_INDENT)) + line, ...below] : below;
}

function describe(attributes: Node["attributes"], mask: Mask): string | undefined {
  const is = (name: string): boolean => attributes[name] === "true";
  const { class: kind = "", "resource-id": id, bounds = "" } = attributes;
  const [left = 0, top = 0, right = 0, bottom = 0] = bounds.match(/-?\d+/g)?.map(Number) ?? [];
  // An app may put what was typed in either.
  const { text, "content-desc": description } = is("password") ? {} : attributes;
  const flags = [...FLAGS.filter(is), ...(is("checkable") ? [is("checked") ? "checked" : "unchecked"] : [])];
  if (right <= left || bottom <= top || !(text || description || flags.length > 0)) return undefined;
  return [
    word(kind.split(".").at(-1) || "View", mask),
    text && quote(text, mask),
    description && `desc=${quote(description, mask)}`,
    id && `id=${word(id.replace(/^[\w.]+:id\//, ""), mask)}`,
    `(${Math.floor((left + right) / 2)},${Math.floor((top + bottom) / 2)})`,
    ...flags,
    attributes.enabled === "false" && "disabled",
  ]
    .filter(Boolean)
    .join(" ");
}

/** An app chooses its ids and classes too, and they must not pass for more elements. */
const word = (text: string, mask: Mask): string => (/^[\w.$-]{1,100}$/.test(text) ? text : quote(text, mask));

function quote(given: string, mask: Mask): string {
  const text = mask.text(given);
  if (text.length <= TEXT_CHARS) return JSON.stringify(text);
  // A user's secret answer is masked only later, and only if it is whole. So no word of ASCII is cut in two.
  const start = text.slice(0, TEXT_CHARS).replace(/[!-~]+$|\p{Surrogate}$/u, "");
  return `${JSON.stringify(start)}…`;
}
