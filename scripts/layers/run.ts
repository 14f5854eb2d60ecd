import { checkLayers } from "./check.ts";

const problems = checkLayers(".");
for (const problem of problems) console.error(problem);
if (problems.length > 0) {
  console.error(
    `\nProblems in the import graph: ${problems.length}. docs/internals/architecture.md explains the layers.`,
  );
  process.exitCode = 1;
}
