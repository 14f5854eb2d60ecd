import type { Import } from "./module.ts";

export const ROOT_ENTRY = "index.ts";
export const KERNEL_ENTRY = "actors/index.ts";
const PLUGIN_ENTRY = "plugins/*/index.ts";
const ROOT = [ROOT_ENTRY, "runtime.ts", "reload.ts"];
const LIBRARY = ["integrations/", "plugins/", "models/", "actors/", "bus/", "machines/", "sandbox/", "base/"];

/** All of the source. A name that ends in a slash is a folder. */
export const SOURCE = [...ROOT, "cli/", "inspector/", "simulator/", ...LIBRARY];

/** What each layer may import besides its own files. Each plugin is a layer of its own. */
const LAYERS: Record<string, readonly string[]> = {
  "index.ts": SOURCE,
  "runtime.ts": SOURCE,
  "reload.ts": LIBRARY,
  "cli/": SOURCE,
  "inspector/": [...ROOT, ...LIBRARY],
  "simulator/": [...ROOT, ...LIBRARY],
  "integrations/": [
    KERNEL_ENTRY,
    PLUGIN_ENTRY,
    "models/",
    "sandbox/",
    "bus/nats/",
    "machines/call/",
    "base/",
  ],
  "plugins/": [KERNEL_ENTRY, PLUGIN_ENTRY, "base/"],
  "models/": [KERNEL_ENTRY, "base/"],
  "actors/": ["bus/", "machines/", "base/"],
  "bus/": ["machines/", "base/"],
  "machines/": ["base/"],
  "sandbox/": ["base/"],
  "base/": [],
};

const covers = (place: string, file: string): boolean =>
  place.endsWith("/") ? file.startsWith(place) : [file, file.replace(/\/[^/]+\//, "/*/")].includes(place);

function checkFile(file: string, target: string): string | undefined {
  const [layer, allowed] = Object.entries(LAYERS).find(([place]) => covers(place, file)) ?? [file, []];
  const own = layer === "plugins/" ? (/^plugins\/[^/]+\//.exec(file)?.[0] ?? file) : layer;
  if ([own, ...allowed].some((place) => covers(place, target))) return undefined;
  return `${own} may import ${allowed.length > 0 ? `only ${allowed.join(", ")}` : "no other layer"}`;
}

function checkPackage(file: string, name: string): string | undefined {
  if (/^safepoint(\/|$)/.test(name)) return "the source imports its own files by relative path";
  if (/^(nats(\/|$)|@nats-io\/)/.test(name) && !file.startsWith("bus/nats/"))
    return "only bus/nats/ may import the NATS client";
  if (file.startsWith("machines/") && !/^(xstate|zod)(\/|$)/.test(name))
    return "machines/ is pure, and may import no package but xstate and zod";
  return undefined;
}

/** The rule that this import breaks, if any. */
export const brokenRule = (file: string, { target, isPackage }: Import): string | undefined =>
  isPackage ? checkPackage(file, target) : checkFile(file, target);
