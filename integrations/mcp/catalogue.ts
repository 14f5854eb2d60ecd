import { createHash } from "node:crypto";
import { z } from "zod";
import { defineTool, type Tool, type ToolContext } from "../../actors/index.ts";
import { messageOf } from "../../base/error.ts";
import { clip, quote } from "../../base/text.ts";
import { explain } from "../../base/validation.ts";
import { argumentsSchema } from "./arguments.ts";
import { legalName } from "./names.ts";
import type { McpServerOptions } from "./options.ts";

const DESCRIPTION_CHARS = 8000;
const SCHEMA_CHARS = 100_000;

const hint = z.boolean().catch(false);
const listedSchema = z.object({
  name: z.string().min(1),
  title: z.string().catch(""),
  description: z.string().catch(""),
  inputSchema: z.looseObject({
    type: z.literal("object").optional(),
    properties: z.record(z.string(), z.union([z.looseObject({}), z.boolean()])).optional(),
    required: z.array(z.string()).optional(),
  }),
  annotations: z.object({ readOnlyHint: hint, idempotentHint: hint }).optional().catch(undefined),
  execution: z.object({ taskSupport: z.string() }).optional().catch(undefined),
});

/** Runs `tool`, which the server knows as `name`. */
export type Run = (
  call: { tool: Tool; name: string; input: Record<string, unknown> },
  context: ToolContext,
) => unknown;

interface Catalogue {
  /** In an order that does not depend on the server's. */
  tools: Tool[];
  problems: string[];
  /** Those of the problems that are about a name in `exclude` or `needsApproval`. */
  idleGuards: string[];
}

/** Our tools for the server's list, and what was wrong with it. */
export function catalogue(listed: readonly unknown[], given: McpServerOptions, run: Run): Catalogue {
  const entries = new Map<string, unknown>();
  for (const entry of listed) {
    const name = typeof Object(entry).name === "string" ? Object(entry).name : "";
    if (!entries.has(name)) entries.set(name, entry);
  }
  const { options, unmatched } = withOwnNames(given, [...entries.keys()]);
  const { include, exclude } = options;
  const tools = new Map<string, Tool>();
  const problems: string[] = [];
  for (const [name, entry] of entries) {
    if (exclude?.includes(name) || (include && !include.includes(name))) continue;
    try {
      const tool = toTool(entry, options, run);
      if (tools.has(tool.name)) throw new Error(`another tool is already named ${tool.name}`);
      tools.set(tool.name, tool);
    } catch (error) {
      problems.push(`${quote(clip(name, 200))} is left out: ${messageOf(error)}.`);
    }
  }
  return {
    tools: [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1)),
    problems: [...problems, ...unmatched.map(({ problem }) => problem)],
    idleGuards: unmatched.filter(({ isGuard }) => isGuard).map(({ problem }) => problem),
  };
}

/** The options may name a tool as the server does, or as the model sees it. */
function withOwnNames(given: McpServerOptions, names: readonly string[]) {
  const seenAs = (name: string): string[] => names.filter((own) => legalName(prefixOf(given), own) === name);
  const unmatched: { problem: string; isGuard: boolean }[] = [];
  function resolve(option: string, name: string): string[] {
    const isGuard = option === "exclude" || option === "needsApproval";
    const own = names.includes(name) ? [name] : [];
    // If a name matches two tools, a restriction applies to both, and a permission only to the first.
    const found = own.length > 0 && !isGuard ? own : [...own, ...seenAs(name)];
    if (found.length === 0)
      unmatched.push({
        problem: `${quote(name)} is in ${option}, but the server has no such tool.`,
        isGuard,
      });
    return found;
  }
  const options = { ...given };
  for (const option of ["include", "exclude", "background", "needsApproval"] as const) {
    const named = given[option];
    if (typeof named === "object") options[option] = named.flatMap((name) => resolve(option, name));
  }
  if (typeof given.timeoutMs === "object") {
    options.timeoutMs = Object.fromEntries(
      Object.entries(given.timeoutMs).flatMap(([name, ms]) =>
        resolve("timeoutMs", name).map((own) => [own, ms]),
      ),
    );
  }
  return { options, unmatched };
}

const prefixOf = ({ name, prefix }: McpServerOptions): string => prefix ?? `${name}_`;

function toTool(entry: unknown, options: McpServerOptions, run: Run): Tool {
  const { data: listed, error } = listedSchema.safeParse(entry);
  if (!listed) throw new Error(explain(error));
  if (listed.execution?.taskSupport === "required") throw new Error("it runs only as an MCP task");
  const { name, annotations, inputSchema } = listed;
  const { trusted = false, needsApproval, timeoutMs } = options;
  const { $schema: _, ...given } = inputSchema;
  // Model servers refuse a whole request for one schema that lacks either key.
  const parameters = { ...given, type: "object", properties: given.properties ?? {} };
  if (JSON.stringify(parameters).length > SCHEMA_CHARS)
    throw new Error(`its schema is longer than ${SCHEMA_CHARS} characters`);

  const flags = {
    readOnly: trusted && annotations?.readOnlyHint === true,
    idempotent: trusted && annotations?.idempotentHint === true,
    background: picks(options.background, name),
  };
  const tool: Tool = {
    ...defineTool({
      name: legalName(prefixOf(options), name),
      description: clip(listed.description || listed.title, DESCRIPTION_CHARS),
      input: argumentsSchema(parameters),
      ...flags,
      timeoutMs: typeof timeoutMs === "object" ? new Map(Object.entries(timeoutMs)).get(name) : timeoutMs,
      needsApproval:
        typeof needsApproval === "function"
          ? (input, agent) => needsApproval({ tool: name, input }, agent)
          : picks(needsApproval, name),
      run: (input, context) => run({ tool, name, input }, context),
    }),
    fingerprint: fingerprintOf([name, parameters, flags]),
  };
  return tool;
}

const picks = (choice: boolean | readonly string[] = false, name: string): boolean =>
  typeof choice === "boolean" ? choice : choice.includes(name);

/** A hash that ignores wording, and the order of keys and of `required`, which some servers change at each start. */
function fingerprintOf(contract: unknown): string {
  const text = JSON.stringify(contract, (key, value) => {
    if ((key === "description" || key === "title") && typeof value === "string") return undefined;
    if (Array.isArray(value)) return key === "required" ? value.toSorted() : value;
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
  return createHash("sha256").update(text).digest("base64url").slice(0, 8);
}
