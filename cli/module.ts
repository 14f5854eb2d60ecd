import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { register as registerCommonJs } from "tsx/cjs/api";
import { register as registerEsm } from "tsx/esm/api";
import type { AgentDefinition } from "../actors/definition.ts";
import type { RuntimeOptions } from "../actors/runtime.ts";
import { packageFolder } from "../base/bundling.ts";
import { messageOf } from "../base/error.ts";
import { optionsSchema } from "../runtime.ts";
import { CommandError } from "./failure.ts";

export type Exported = Partial<RuntimeOptions> & { agents: readonly AgentDefinition[] };

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

const isOptions = (value: unknown): value is Exported => isObject(value) && Array.isArray(value.agents);

/** An export that is named `options` needs no `agents`, but it may be for something else. */
const setsRuntime = (value: unknown): value is Partial<RuntimeOptions> =>
  isObject(value) && Object.keys(value).some((key) => key in optionsSchema.shape);

/** `createRuntime` checks the rest. This only tells an agent from a module's other exports. */
const isAgent = (value: unknown): value is AgentDefinition =>
  isObject(value) &&
  typeof value.name === "string" &&
  (typeof value.model === "function" || (isObject(value.model) && "generate" in value.model));

/** Runs a user's module, and gathers the agents and the runtime options that it exports. */
export async function loadModule(file: string, query = ""): Promise<Exported> {
  const namespace = await importFile(file, query);
  const values = valuesOf(namespace);
  const named = [namespace.options ?? Object(namespace.default).options].filter(setsRuntime);
  const [options, ...more] = new Set([...values.filter(isOptions), ...named]);
  if (more.length > 0)
    throw new CommandError("bad_module", `${file} exports the runtime's options twice. Keep one.`);
  const agents = [...new Set([...(options?.agents ?? []), ...values.flat().filter(isAgent)])];
  if (agents.length > 0) return { ...options, agents };
  const remedy = "Export one: export default defineAgent({ name, model })";
  throw new CommandError("bad_module", `${file} exports no agents. ${remedy}`);
}

/** Runs a user's module, and gives each value that it exports, once. */
export const exportsOf = async (file: string): Promise<unknown[]> => [
  ...new Set(valuesOf(await importFile(file, ""))),
];

async function importFile(file: string, query: string): Promise<Record<string, unknown>> {
  const path = resolve(file);
  if (!existsSync(path)) throw new CommandError("bad_module", `There is no file ${path}.`);
  registerTsx();
  try {
    return await import(pathToFileURL(path).href + query);
  } catch (error) {
    throw new CommandError("bad_module", `Cannot load ${file}: ${messageOf(error)}${whereThrown(error)}`);
  }
}

let isRegistered = false;

/**
 * The module must share our copy of Safepoint, or the runtime would not know its errors' codes. `tsImport`
 * would load a second one, and so would tsx's `require` hook, which compiles every ES module to CommonJS.
 */
export function registerTsx(onImport?: (url: string) => void): void {
  if (isRegistered) return;
  isRegistered = true;
  const ours = join(packageFolder("The command"), sep);
  const { extensions } = createRequire(import.meta.url);
  const native = extensions[".js"];
  registerCommonJs();
  registerEsm({ onImport });
  const compiling = extensions[".js"];
  extensions[".js"] = (module, file) => (file.startsWith(ours) ? native : compiling)(module, file);
}

/** A CommonJS module arrives as a default export, which holds its own exports. */
function valuesOf(namespace: Record<string, unknown>): unknown[] {
  const main = namespace.default;
  if (isObject(main) && main.__esModule) return Object.values(main);
  const holdsExports = isObject(main) && !isAgent(main) && !isOptions(main);
  return [...(holdsExports ? Object.values(main) : [main]), ...Object.values(namespace)];
}

/** The innermost frame in the user's own code. */
function whereThrown(error: unknown): string {
  const frames = (error instanceof Error && error.stack?.match(/^\s+at .*:\d+:\d+\)?$/gm)) || [];
  const frame = frames.find((each) => !/node:|node_modules/.test(each));
  return frame ? `\n${frame}` : "";
}
