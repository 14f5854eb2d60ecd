// How a new project depends on Safepoint. It is not on npm, where its bare name may be someone else's package.
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { packageFolder } from "../../base/bundling.ts";
import { CommandError } from "../failure.ts";

export const VENDORED = "vendor/safepoint";

const root = resolve(packageFolder("The command"), import.meta.url.endsWith(".ts") ? "." : "..");

/** `--from` as npm takes it. */
export function specOf(from: string): string {
  if (/^(git\+(https?|ssh|file)|git|https):\/\/|^(github|gitlab|bitbucket):/.test(from)) return from;
  if (/^git@[\w.-]+:/.test(from)) return `git+ssh://${from}`;
  const path = resolve(from.startsWith("file://") ? fileURLToPath(from) : from.replace(/^file:/, ""));
  if (existsSync(/\.(tgz|tar\.gz)$/.test(path) ? path : join(path, "package.json"))) return `file:${path}`;
  throw new CommandError("usage", "--from takes the path of a clone or a tarball that exists, or a git URL.");
}

/** The clone that this command runs from, if it does. An installed copy may be in npx's cache, which does not last. */
export const cloneSpec = (): string | undefined =>
  existsSync(join(root, "scripts/build.ts")) ? `file:${root}` : undefined;

/** Copies this package into a project, without the scripts and tools that build it, which npm would run and install. */
export function vendorInto(dir: string): void {
  const target = join(dir, VENDORED);
  for (const name of ["dist", "docs", "LICENSE"]) {
    if (existsSync(join(root, name))) cpSync(join(root, name), join(target, name), { recursive: true });
  }
  const {
    scripts: _,
    devDependencies: __,
    ...rest
  } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  writeFileSync(join(target, "package.json"), `${JSON.stringify(rest, null, 2)}\n`);
}
