import { posix } from "node:path";
import type { Described, PublicName } from "./public-names.ts";

export const REFERENCE_FILE = "docs/reference/api.md";

/** The pages that explain each entry point. */
const PAGES: Record<string, readonly string[]> = {
  safepoint: [
    "agents.md",
    "models.md",
    "channels.md",
    "messaging.md",
    "time.md",
    "../guides/plugins.md",
    "../guides/deploying.md",
  ],
  "safepoint/simulator": ["../guides/testing.md", "simulator.md"],
  "safepoint/call": ["../guides/calls.md"],
  "safepoint/chat": ["../guides/chat-apps.md"],
  "safepoint/email": ["channels.md", "messaging.md"],
  "safepoint/sandbox": ["sandbox.md"],
  "safepoint/mcp": ["mcp.md"],
  "safepoint/ag-ui": ["../guides/chat-ui.md"],
  "safepoint/ai-sdk": ["../guides/chat-ui.md", "models.md"],
  "safepoint/ai-sdk/browser": ["../guides/chat-ui.md"],
  "safepoint/anthropic": ["models.md"],
  "safepoint/inspector": ["observability.md"],
};

const INTRODUCTION = `# API reference

This page lists every export, with the signature of each function, class and method. Your editor shows each type's fields,
with their defaults. \`npm run api\` writes the page from the source.`;

const code = (text: string): string => `\`${text}\``;

/** A backslash at the end of a line is Markdown's line break. */
const entry = ({ name, signatures, summary }: Described): string =>
  [...(signatures.length > 0 ? signatures : [name]).map((line) => `**${code(line)}**`), summary]
    .filter(Boolean)
    .join("\\\n");

function section(entryPoint: string, names: readonly PublicName[]): string[] {
  const pages = PAGES[entryPoint];
  if (!pages) throw new Error(`Name the pages that explain ${entryPoint} in scripts/api/reference.ts.`);
  const types = names.filter(({ isType }) => isType);
  return [
    `## ${code(entryPoint)}`,
    `See ${pages.map((page) => `[${posix.basename(page, ".md")}](${page})`).join(", ")}.`,
    ...names.filter(({ isType }) => !isType).map(entry),
    ...(types.length > 0 ? [`Types: ${types.map(({ name }) => code(name)).join(", ")}.`] : []),
    ...types.flatMap(({ name, summary, methods }) =>
      methods.length > 0 ? [`### ${code(name)}`, summary, ...methods.map(entry)] : [],
    ),
  ];
}

/** The text of `REFERENCE_FILE`. */
export function reference(names: readonly PublicName[]): string {
  const sorted = names.toSorted((a, b) => a.name.localeCompare(b.name, "en"));
  const sections = [...new Set(names.map(({ entryPoint }) => entryPoint))].flatMap((entryPoint) =>
    section(
      entryPoint,
      sorted.filter((each) => each.entryPoint === entryPoint),
    ),
  );
  return `${[INTRODUCTION, ...sections].join("\n\n")}\n`;
}
