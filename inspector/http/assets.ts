import { createHash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { dirname, extname, join } from "node:path";
import { dependencyFile, packageFolder } from "../../base/bundling.ts";

export interface Assets {
  /** By name. They hold no data, so they need no token. */
  files: ReadonlyMap<string, { type: string; text: string }>;
  /** The page's Content-Security-Policy. */
  policy: string;
}

const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
};

/** Reads all that the page needs, so that no request ever names a path on disk. */
export async function loadAssets(): Promise<Assets> {
  const code = packageFolder("The inspector");
  const folder = join(code, "inspector/assets");
  const resolve = (name: string): string => dependencyFile(code, name);
  const paths = Object.entries({
    ...Object.fromEntries((await readdir(folder)).map((name) => [name, join(folder, name)])),
    "preact.js": resolve("preact"),
    "preact-hooks.js": resolve("preact/hooks"),
    "htm.js": join(dirname(resolve("htm")), "htm.mjs"),
  });
  const files = new Map<string, { type: string; text: string }>();
  for (const [name, path] of paths) {
    const type = TYPES[extname(name)];
    if (type) files.set(name, { type: `${type}; charset=utf-8`, text: await readFile(path, "utf8") });
  }
  // An import map can only be inline. A browser hashes it with its line ends made plain.
  const importMap = /<script type="importmap">(.*?)<\/script>/s.exec(
    files.get("index.html")?.text ?? "",
  )?.[1];
  const hash = createHash("sha256")
    .update(importMap?.replaceAll("\r\n", "\n") ?? "")
    .digest("base64");
  const policy = [
    "default-src 'none'",
    `script-src 'self' 'sha256-${hash}'`,
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ];
  return { files, policy: policy.join("; ") };
}
