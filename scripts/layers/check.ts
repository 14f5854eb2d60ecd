import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, sep } from "node:path";
import { type Module, parseModule } from "./module.ts";
import { brokenRule, KERNEL_ENTRY, ROOT_ENTRY, SOURCE } from "./rules.ts";

type Graph = ReadonlyMap<string, Module>;

/** Checks the import graph of the source under `root`. Returns one line for each problem. */
export function checkLayers(root: string): string[] {
  const graph = readGraph(root);
  return [...forbiddenImports(graph), ...cycles(graph), ...privateKernelNames(graph)];
}

function readGraph(root: string): Graph {
  const filesIn = (folder: string): string[] =>
    readdirSync(join(root, folder), { recursive: true, encoding: "utf8" }).map(
      (path) => folder + path.replaceAll(sep, "/"),
    );
  const files = SOURCE.filter((place) => existsSync(join(root, place)))
    .flatMap((place) => (place.endsWith("/") ? filesIn(place) : place))
    .filter((file) => file.endsWith(".ts"))
    .sort();
  return new Map(files.map((file) => [file, parseModule(file, readFileSync(join(root, file), "utf8"))]));
}

function* forbiddenImports(graph: Graph): Generator<string> {
  for (const [file, { imports }] of graph) {
    for (const each of imports) {
      const rule = brokenRule(file, each);
      if (rule) yield `${file}:${each.line} imports ${each.target}, but ${rule}.`;
    }
  }
}

/** A depth-first search, which reports one cycle for each import that leads back into its own path. */
function* cycles(graph: Graph): Generator<string> {
  const visited = new Set<string>();
  function* visit(file: string, path: readonly string[]): Generator<string> {
    if (path.includes(file)) yield `Run-time cycle: ${[...path.slice(path.indexOf(file)), file].join(" → ")}`;
    if (visited.has(file)) return;
    visited.add(file);
    const loaded = graph.get(file)?.imports.filter(({ loads, isPackage }) => loads && !isPackage);
    for (const next of new Set(loaded?.map(({ target }) => target))) yield* visit(next, [...path, file]);
  }
  for (const file of graph.keys()) yield* visit(file, []);
}

/** Built-in features use the kernel's entry, so a user's plugin must be able to import all of it too. */
function* privateKernelNames(graph: Graph): Generator<string> {
  const publicNames = exportsOf(graph, ROOT_ENTRY);
  for (const name of exportsOf(graph, KERNEL_ENTRY)) {
    if (!publicNames.has(name)) yield `${KERNEL_ENTRY} exports ${name}, so ${ROOT_ENTRY} must export it too.`;
  }
}

function exportsOf(graph: Graph, entry: string): Set<string> {
  const files = new Set([entry]);
  for (const file of files) for (const next of graph.get(file)?.exportsAllOf ?? []) files.add(next);
  return new Set([...files].flatMap((file) => graph.get(file)?.exports ?? []));
}
