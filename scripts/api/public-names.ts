import { readFileSync } from "node:fs";
import { relative, resolve } from "node:path";
import { API, type Symbol as CompilerSymbol, SymbolFlags } from "typescript/sync";

export interface PublicName {
  /** Such as `safepoint/email`. */
  entryPoint: string;
  name: string;
  kind: "function" | "class" | "constant" | "type";
  /** Where it is declared, from the repository's root. */
  file: string;
  /** The first paragraph of its TSDoc, on one line. Empty if it has none. */
  summary: string;
}

function kindOf({ flags }: CompilerSymbol): PublicName["kind"] {
  if (flags & SymbolFlags.Class) return "class";
  if (flags & SymbolFlags.Function) return "function";
  return flags & SymbolFlags.Value ? "constant" : "type";
}

/** Asks the compiler for the exports of each entry point in package.json. */
export function publicNames(): PublicName[] {
  const manifest: { exports: Record<string, { default?: string }> } = JSON.parse(
    readFileSync("package.json", "utf8"),
  );
  const api = new API({ cwd: process.cwd() });
  try {
    const [project] = api.createSnapshot({ openProjects: [resolve("tsconfig.build.json")] }).getProjects();
    if (!project) throw new Error("The compiler could not open tsconfig.build.json.");
    const { checker, program } = project;

    return Object.entries(manifest.exports).flatMap(([subpath, { default: built }]) => {
      if (!built) return [];
      const source = program.getSourceFile(resolve(built.replace(/^\.\/dist\/(.*)\.js$/, "$1.ts")));
      const module = source && checker.getSymbolAtLocation(source);
      if (!module) throw new Error(`tsconfig.build.json includes no source for ${built}.`);

      return checker.getExportsOfModule(module).map((exported) => {
        const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
        const kind = kindOf(symbol);
        const type = kind === "constant" ? checker.getTypeOfSymbol(symbol) : undefined;
        const [paragraph = ""] = symbol.getDocumentationComment(checker).split(/\n\s*\n/);
        return {
          entryPoint: `safepoint${subpath.slice(1)}`,
          name: exported.name,
          kind: type?.getCallSignatures().length ? "function" : kind,
          file: relative(".", symbol.declarations[0]?.resolve()?.getSourceFile().fileName ?? ""),
          summary: paragraph.replace(/\s+/g, " ").trim(),
        };
      });
    });
  } finally {
    api.close();
  }
}
