import type { Tool } from "../../actors/index.ts";
import { readOptions } from "../../base/validation.ts";
import { desktopTools } from "./desktop-tools.ts";
import { fileTools } from "./file-tools.ts";
import { optionsSchema, type SandboxOptions } from "./options.ts";
import { phoneTools } from "./phone-tools.ts";
import { toolsIn } from "./sandbox-tool.ts";
import { Sandboxes } from "./sandboxes.ts";
import { shellTools } from "./shell-tools.ts";

/**
 * Gives each agent a computer of its own: a shell and files, and if asked a network, a desktop and a phone.
 * Where nothing can isolate them, the tools refuse and say what to install.
 *
 * @example
 * defineAgent({ name: "analyst", model, tools: sandboxTools({ dir: ".sandboxes" }) });
 */
export function sandboxTools(options: SandboxOptions): Tool[] {
  const settings = readOptions("sandboxTools", optionsSchema, options);
  const { limits } = settings;
  const define = toolsIn(new Sandboxes(settings));
  return [
    ...shellTools(define, settings),
    ...fileTools(define, limits),
    ...desktopTools(define, settings),
    ...phoneTools(define, settings),
  ];
}
