import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { build } from "esbuild";
import { sharedBuild } from "./shared-build.ts";

/**
 * A test's own program as JavaScript, which starts in a third of the time that tsx needs. It lies in the built package,
 * and takes its assets and threads from there.
 */
export async function compiled(program) {
  const outdir = join(await sharedBuild(), "programs", randomUUID());
  await build({
    entryPoints: { main: program },
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    packages: "external",
  });
  return join(outdir, "main.js");
}
