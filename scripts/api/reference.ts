import type { PublicName } from "./public-names.ts";

/** The manual's page for a name, by the file that declares it. The first match wins. */
const PAGES: readonly [file: RegExp, page: string][] = [
  [/^integrations\/agent-protocol\//, "agent-protocol"],
  [/^integrations\/ag-ui\//, "ag-ui"],
  [/^integrations\/xstate\//, "xstate"],
  [/^actors\/plugin\/|^base\/text|^machines\/step/, "plugins"],
  [/^integrations\/ai-sdk\/tools/, "library"],
  [/^integrations\/ai-sdk\//, "use-chat"],
  [/^models\/anthropic\//, "anthropic"],
  [/^models\/ai-sdk\//, "ai-sdk"],
  [/^(plugins|integrations)\/channels\/|^plugins\/identity\//, "channels"],
  [/^integrations\/call\/twilio\//, "twilio-calls"],
  [/^(integrations|machines)\/call\//, "calls"],
  [/^bus\/transfer\/|^plugins\/usage\//, "operations"],
  [/^integrations\/chat\//, "chat-apps"],
  [/^integrations\/email\//, "email"],
  [/^integrations\/mcp\//, "mcp"],
  [/^integrations\/transports\/|^plugins\/messaging\/transport/, "transports"],
  [/^plugins\/messaging\/|^base\/inbox-item/, "messaging"],
  [/^models\/responses\//, "responses"],
  [/^models\/|^actors\/model|^machines\/message/, "models"],
  [/^integrations\/sandbox\/desktop/, "desktop"],
  [/^integrations\/sandbox\/phone/, "phone"],
  [/^(integrations\/)?sandbox\//, "sandbox"],
  [/^integrations\/telemetry\/|^actors\/observer|^base\/log/, "telemetry"],
  [/^plugins\//, "time"],
  [/^actors\/client\/envelope|^machines\/output/, "wire"],
  [/^machines\/(.*chart|context)/, "chart"],
  [/^machines\/event/, "concepts"],
  [/^inspector\//, "inspector"],
  [/^simulator\/router\//, "router-eval"],
  [/^simulator\/(episodes|scenarios)\//, "simulator"],
];

function manualLink({ file }: PublicName): string {
  const page = PAGES.find(([pattern]) => pattern.test(file))?.[1] ?? "library";
  return `[${page}](${page}.md)`;
}

const row = (each: PublicName): string =>
  `| \`${each.name}\` | ${each.kind} | ${each.summary.replaceAll("|", "\\|")} | ${manualLink(each)} |`;

const valuesFirst = (a: PublicName, b: PublicName): number =>
  Number(a.kind === "type") - Number(b.kind === "type") || a.name.localeCompare(b.name, "en");

/** The text of docs/api.md. */
export function reference(names: readonly PublicName[]): string {
  const sections = [...new Set(names.map(({ entryPoint }) => entryPoint))].flatMap((entryPoint) => [
    `## \`${entryPoint}\`\n`,
    "| Name | Kind | Summary | Manual |\n|---|---|---|---|",
    ...names
      .filter((each) => each.entryPoint === entryPoint)
      .sort(valuesFirst)
      .map(row),
    "",
  ]);
  return [
    "# API reference\n",
    "Every export of every entry point, with the opening of its TSDoc. Your editor shows the rest: signatures,",
    "options and examples. `npm run api` writes this page from the source, and a test keeps it current.\n",
    ...sections,
  ].join("\n");
}
