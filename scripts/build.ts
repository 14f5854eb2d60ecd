// Builds the package into dist/. With --quick, it skips the type check and the declarations.
import { spawnSync } from "node:child_process";
import { appendFileSync, chmodSync, cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, isAbsolute, join, posix, resolve, sep } from "node:path";
import { parseArgs } from "node:util";
import { build } from "rolldown";

const { values } = parseArgs({ options: { into: { type: "string" }, quick: { type: "boolean" } } });
const dist = join(values.into ?? ".", "dist");
const entries: { types?: string; default?: string }[] = Object.values(
  JSON.parse(readFileSync("package.json", "utf8")).exports,
);
const sources = entries.flatMap((entry) => entry.default?.replace(/^\.\/dist\/(.*)\.js$/, "$1") ?? []);
/** These run in a browser or a thread of their own, and must not load the core. */
const APART = ["integrations/ai-sdk/browser/index", "cli/serve/fresh-imports", "bus/local/sqlite/thread"];

// The output of an earlier build would be packed.
rmSync(dist, { recursive: true, force: true });

/**
 * Node loads one large module in half the time of hundreds of small ones, so all that `safepoint` itself imports is in
 * one chunk, which the other entry points share. Nothing is minified, and a comment names each source file.
 */
const bundle = (names: readonly string[]) =>
  build({
    input: Object.fromEntries(names.map((name) => [name, `${name}.ts`])),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    output: {
      dir: dist,
      // base/bundling.ts knows the package's own files by the core's name.
      chunkFileNames: "chunks/safepoint-[name].js",
      codeSplitting: { groups: [{ name: "core", test: (id) => resolve(id) === resolve("index.ts") }] },
      comments: { jsdoc: false },
      minifyInternalExports: false,
    },
  });
await bundle([...sources.filter((name) => !APART.includes(name)), "cli/main"]);
for (const name of APART) await bundle([name]);
chmodSync(join(dist, "cli/main.js"), 0o755);

for (const top of ["sandbox", "inspector"]) {
  const paths = readdirSync(top, { recursive: true, encoding: "utf8" }).map((path) => join(top, path));
  for (const path of paths.filter((each) => basename(each) === "assets"))
    cpSync(path, join(dist, path), { recursive: true });
}

if (!values.quick) {
  const tsc = join(createRequire(import.meta.url).resolve("typescript/package.json"), "../bin/tsc");
  const flags = ["-p", "tsconfig.build.json", "--outDir", dist, "--emitDeclarationOnly"];
  if (spawnSync(process.execPath, [tsc, ...flags], { stdio: "inherit" }).status !== 0) process.exit(1);
  importAugmentations();
}

/**
 * The built-in plugins add to the kernel's types with `declare module`. That holds for a user only if the compiler
 * reaches the plugin's file, and tsc drops unused imports from declarations. So each entry point imports them all.
 */
function importAugmentations(): void {
  const augmentations = readdirSync(dist, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".d.ts"))
    .filter((path) => /^declare module "\./m.test(readFileSync(join(dist, path), "utf8")))
    .map((path) => posix.join("dist", ...path.split(sep)).replace(/\.d\.ts$/, ".js"));
  for (const { types } of entries) {
    // A browser's project has no use for the kernel's types.
    if (!types || types.includes("/browser/")) continue;
    const imports = augmentations.map(
      (path) => `import "./${posix.relative(posix.dirname(types), path)}";\n`,
    );
    appendFileSync(join(dist, "..", types), imports.join(""));
  }
}
