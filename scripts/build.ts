// Builds the package into dist/. With --quick, it skips the type check and the declarations.
import { spawnSync } from "node:child_process";
import { appendFileSync, chmodSync, cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join, posix, sep } from "node:path";
import { parseArgs } from "node:util";

const { values } = parseArgs({ options: { into: { type: "string" }, quick: { type: "boolean" } } });
const dist = join(values.into ?? ".", "dist");

// tsc leaves the output of a source file that has gone, and it would be packed.
rmSync(dist, { recursive: true, force: true });

const tsc = join(createRequire(import.meta.url).resolve("typescript/package.json"), "../bin/tsc");
const flags = ["-p", "tsconfig.build.json", "--outDir", dist];
if (values.quick) flags.push("--noCheck", "--declaration", "false");
if (spawnSync(process.execPath, [tsc, ...flags], { stdio: "inherit" }).status !== 0) process.exit(1);
if (!values.quick) importAugmentations();

// tsc emits only code, so each folder named `assets` is copied to the same place.
for (const top of ["sandbox", "inspector"]) {
  const paths = readdirSync(top, { recursive: true, encoding: "utf8" }).map((path) => join(top, path));
  for (const path of paths.filter((each) => basename(each) === "assets"))
    cpSync(path, join(dist, path), { recursive: true });
}
chmodSync(join(dist, "cli/main.js"), 0o755);

/**
 * The built-in plugins add to the kernel's types with `declare module`. That holds for a user only if the compiler
 * reaches the plugin's file, and tsc drops unused imports from declarations. So each entry point imports them all.
 */
function importAugmentations(): void {
  const augmentations = readdirSync(dist, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".d.ts"))
    .filter((path) => /^declare module "\./m.test(readFileSync(join(dist, path), "utf8")))
    .map((path) => posix.join("dist", ...path.split(sep)).replace(/\.d\.ts$/, ".js"));
  const entries: Record<string, { types?: string }> = JSON.parse(
    readFileSync("package.json", "utf8"),
  ).exports;
  for (const { types } of Object.values(entries)) {
    // A browser's project has no use for the kernel's types.
    if (!types || types.includes("/browser/")) continue;
    const imports = augmentations.map(
      (path) => `import "./${posix.relative(posix.dirname(types), path)}";\n`,
    );
    appendFileSync(join(dist, "..", types), imports.join(""));
  }
}
