import { readFileSync } from "node:fs";
import { relative, resolve } from "node:path";
import { API, type Checker, type Symbol as CompilerSymbol, SymbolFlags } from "typescript/sync";
import { overloadsOf } from "./signatures.ts";

export interface Described {
  name: string;
  /** Empty for a type or a constant. */
  signatures: string[];
  /** The first paragraph of its TSDoc, on one line. Empty if it has none. */
  summary: string;
}

export interface PublicName extends Described {
  /** Such as `safepoint/email`. */
  entryPoint: string;
  isType: boolean;
  /** Where it is declared, from the repository's root. */
  file: string;
  /** Only the interfaces in `WITH_METHODS` have theirs listed. */
  methods: Described[];
}

const WITH_METHODS = ["Runtime", "AgentHandle"];

const summaryOf = (comment: string): string =>
  (comment.trim().split(/\n\s*\n/)[0] ?? "").replace(/\s+/g, " ");

/** Overloads that each have TSDoc are described one by one. */
function describe(checker: Checker, symbol: CompilerSymbol, name = symbol.name): Described[] {
  const overloads = symbol.flags & SymbolFlags.Value ? overloadsOf(checker, symbol, name) : [];
  if (overloads.length > 1 && overloads.every(({ comment }) => comment)) {
    return overloads.map(({ signature, comment = "" }) => ({
      name,
      signatures: [signature],
      summary: summaryOf(comment),
    }));
  }
  const signatures = overloads.map(({ signature }) => signature);
  return [{ name, signatures, summary: summaryOf(symbol.getDocumentationComment(checker)) }];
}

const methodsOf = (checker: Checker, symbol: CompilerSymbol): Described[] =>
  checker
    .getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol))
    .flatMap((member) => describe(checker, member))
    .filter(({ signatures }) => signatures.length > 0);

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

      return checker.getExportsOfModule(module).flatMap((exported) => {
        const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
        return describe(checker, symbol, exported.name).map((described) => ({
          ...described,
          entryPoint: `safepoint${subpath.slice(1)}`,
          isType: !(symbol.flags & SymbolFlags.Value),
          file: relative(".", symbol.declarations[0]?.resolve()?.getSourceFile().fileName ?? ""),
          methods: WITH_METHODS.includes(exported.name) ? methodsOf(checker, symbol) : [],
        }));
      });
    });
  } finally {
    api.close();
  }
}
