import { randomUUID } from "node:crypto";
import { join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { sharedBuild } from "./shared-build.ts";

/** A test's own program as JavaScript that imports the built package. It starts in a third of the time that tsx needs. */
export async function compiled(program) {
  const built = await sharedBuild();
  const outfile = join(built, "programs", `${randomUUID()}.js`);
  await build({
    entryPoints: [program],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
    // Without our `paths`, "safepoint" is the package that holds the output.
    tsconfigRaw: {},
    define: { "import.meta.url": JSON.stringify(pathToFileURL(program)) },
    plugins: [sourceFrom(join(built, "dist"))],
  });
  return outfile;
}

/** Points each import of a file outside `test/` at its built form. */
const sourceFrom = (dist) => ({
  name: "built source",
  setup: (bundler) =>
    bundler.onResolve({ filter: /^\.\.\// }, ({ path, resolveDir }) => {
      const file = relative(".", resolve(resolveDir, path));
      if (file.startsWith("test/")) return undefined;
      return { path: join(dist, file.replace(/\.ts$/, ".js")), external: true };
    }),
});
