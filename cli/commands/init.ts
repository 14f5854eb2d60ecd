import { lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { messageOf } from "../../base/error.ts";
import { CommandError, EXIT, type ExitCode } from "../failure.ts";
import { cloneSpec, specOf, VENDORED, vendorInto } from "../init/dependency.ts";
import { AGENT, DEPENDENCIES, ENV, GITIGNORE, manifest, TSCONFIG } from "../init/templates.ts";
import type { Printer } from "../view/printer.ts";

const dependenciesSchema = z.record(z.string(), z.string()).optional();
const manifestSchema = z.object({
  type: z.string().optional(),
  dependencies: dependenciesSchema,
  devDependencies: dependenciesSchema,
});

export async function init(options: { folder?: string; from?: string }, printer: Printer): Promise<ExitCode> {
  const dir = resolve(options.folder ?? ".");
  const has = (name: string): boolean => lstatSync(join(dir, name), { throwIfNoEntry: false }) !== undefined;
  const given = options.from === undefined ? cloneSpec() : specOf(options.from);
  const safepoint = given ?? `file:${VENDORED}`;
  mkdirSync(dir, { recursive: true });
  const existing = has("package.json") ? readManifest(dir) : undefined;
  const installed = { ...existing?.dependencies, ...existing?.devDependencies };
  // The agent awaits its model, which takes an ES module.
  const module = existing && existing.type !== "module" ? "agent.mts" : "agent.ts";

  const files = {
    [module]: AGENT,
    ".env": ENV,
    ".gitignore": GITIGNORE,
    "package.json": manifest({ module, safepoint }),
    ...(!existing && { "tsconfig.json": TSCONFIG }),
  };
  const kept = Object.keys(files).filter(has);
  const created = Object.keys(files).filter((name) => !kept.includes(name));
  if (!given && !installed.safepoint && !has(VENDORED)) {
    vendorInto(dir);
    created.push(VENDORED);
  }
  for (const [name, text] of Object.entries(files)) {
    if (kept.includes(name)) continue;
    writeFileSync(join(dir, name), text, { flag: "wx", mode: name === ".env" ? 0o600 : 0o666 });
  }

  const missing = Object.entries({ ...DEPENDENCIES, safepoint })
    .filter(([name]) => !installed[name])
    .map(([name, spec]) => quoted(`${name}@${spec}`));
  const next = [
    ...(dir === process.cwd() ? [] : [`cd ${quoted(options.folder ?? dir)}`]),
    ...(existing
      ? [["npm install", ...missing].join(" "), `npx --no -- safepoint chat --module ${module}`]
      : ["npm install", "npm start"]),
  ];
  const unignored = unignoredIn(dir);
  printer.print(
    { dir, created, kept, unignored, next },
    ...created.map((text) => ({ label: "created", text, color: "green" as const })),
    ...kept.map((text) => ({ label: "kept", text, color: "dim" as const })),
    ...unignored.map((name) => ({
      label: "warning",
      text: `Add ${name} to .gitignore.`,
      color: "red" as const,
    })),
    { text: `\nNext:\n${next.map((line) => `  ${line}\n`).join("")}\nFor a real model, put a key in .env.` },
  );
  return EXIT.ok;
}

function readManifest(dir: string): z.infer<typeof manifestSchema> {
  const path = join(dir, "package.json");
  try {
    return manifestSchema.parse(JSON.parse(readFileSync(path, "utf8").trim()));
  } catch (error) {
    throw new CommandError("bad_file", `Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Those of the private files that `.gitignore` does not name. */
function unignoredIn(dir: string): string[] {
  const patterns = readFileSync(join(dir, ".gitignore"), "utf8").split("\n");
  const names = patterns.map((pattern) => pattern.trim().replace(/^[*/]+|[*/]+$/g, ""));
  return [".env", ".safepoint"].filter((name) => !names.includes(name));
}

/** As one word of a shell's command. */
const quoted = (word: string): string =>
  /^[\w@:./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
