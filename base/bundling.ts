// What the package needs in order to run from a bundle, where its own files and CommonJS's `require` may be absent.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { SafepointError } from "./error.ts";
import { VERSION } from "./version.ts";

/** Bundlers rewrite a `createRequire` that they can see. */
const requireFrom = (file: string): NodeJS.Require =>
  process.getBuiltinModule("node:module").createRequire(file);

/** This file, or the bundle that holds it. A CommonJS bundle does not know its URL. */
function thisFile(): string {
  try {
    return fileURLToPath(import.meta.url);
  } catch {
    return process.argv[1] ?? process.execPath;
  }
}

/** The file of the built package that holds this code. */
const CORE = join("chunks", "safepoint-core.js");

const isOriginal = (file: string): boolean =>
  (file.endsWith(CORE) || /[\\/]base[\\/]bundling\.[jt]s$/.test(file)) && existsSync(file);

/**
 * The folder that holds the package's code. A bundle uses the installed copy of the same version, if there is one.
 * @param user What needs the files, for the error.
 */
export function packageFolder(user: string): string {
  const file = thisFile();
  if (isOriginal(file)) return dirname(dirname(file));
  for (const from of [file, join(process.cwd(), "index.js")]) {
    try {
      const manifest = requireFrom(from).resolve("safepoint/package.json");
      const folder = join(dirname(manifest), "dist");
      const { version } = JSON.parse(readFileSync(manifest, "utf8"));
      if (version === VERSION && existsSync(join(folder, CORE))) return folder;
    } catch {
      // It is not installed there.
    }
  }
  const problem = `${user} needs files of safepoint ${VERSION} that a bundle does not hold.`;
  const remedy =
    'Install it where the bundle runs, and leave it out of the bundle: `external: ["safepoint"]` in esbuild, or ' +
    '`serverExternalPackages: ["safepoint"]` in Next.js.';
  throw new SafepointError("invalid_config", `${problem} ${remedy}`);
}

/** The file of one of the package's dependencies, as the code in `folder` would find it. */
export const dependencyFile = (folder: string, name: string): string =>
  requireFrom(join(folder, "index.js")).resolve(name);

let borrowers = 0;

/**
 * Awaits the import of a CommonJS package. In an ES module bundle from esbuild, such a package can load Node's own
 * modules only through a global `require`, so there is one until the import has ended.
 */
export async function importCommonJs<Module>(importing: Promise<Module>): Promise<Module> {
  const file = thisFile();
  if (isOriginal(file) || (borrowers === 0 && "require" in globalThis)) return importing;
  if (borrowers++ === 0) Reflect.set(globalThis, "require", requireFrom(file));
  try {
    return await importing;
  } finally {
    if (--borrowers === 0) Reflect.deleteProperty(globalThis, "require");
  }
}
