import { posix } from "node:path";
import { type Expression, parseSync, Visitor } from "oxc-parser";

export interface Import {
  /** A file, as a path from the root, or a package as it was written. */
  target: string;
  isPackage: boolean;
  /** Whether it loads the target. `import { type A }` does, under `verbatimModuleSyntax`; `import type` does not. */
  loads: boolean;
  line: number;
}

export interface Module {
  imports: Import[];
  /** The names that it exports one by one. */
  exports: string[];
  /** The targets of its `export * from` statements. */
  exportsAllOf: string[];
}

function constantText(node: Expression): string | undefined {
  if (node.type === "Literal" && typeof node.value === "string") return node.value;
  return node.type === "TemplateLiteral" && node.expressions.length === 0
    ? node.quasis[0]?.value.raw
    : undefined;
}

/** Reads what a file imports and exports. It skips an `import()` of a computed name, such as a user's module. */
export function parseModule(file: string, text: string): Module {
  const { program, module, errors } = parseSync(file, text);
  if (errors[0]) throw new Error(`${file} cannot be parsed: ${errors[0].message}`);
  const imports: Import[] = [];
  const exportsAllOf: string[] = [];
  const resolve = (name: string): string =>
    name.startsWith(".") ? posix.join(posix.dirname(file), name) : name;
  const add = (source: Expression | null, loads: boolean): void => {
    const name = source && constantText(source);
    if (!name) return;
    const line = text.slice(0, source.start).split("\n").length;
    imports.push({ target: resolve(name), isPackage: !name.startsWith("."), loads, line });
  };
  new Visitor({
    ImportDeclaration: ({ source, importKind }) => add(source, importKind !== "type"),
    ImportExpression: ({ source }) => add(source, true),
    TSImportType: ({ source }) => add(source, false),
    ExportNamedDeclaration: ({ source, exportKind }) => add(source, exportKind !== "type"),
    ExportAllDeclaration({ source, exportKind, exported }) {
      add(source, exportKind !== "type");
      if (!exported) exportsAllOf.push(resolve(source.value));
    },
  }).visit(program);
  const exports = module.staticExports.flatMap(({ entries }) =>
    entries.flatMap(({ exportName }) => exportName.name ?? []),
  );
  return { imports, exports, exportsAllOf };
}
