// Writes the workflow's bundle to the file that it is given. A deployment does this at build time, so it is done in a
// process of its own, where webpack's memory is not counted.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { bundleWorkflowCode, DefaultLogger } from "@temporalio/worker";

const workflowsPath = join(import.meta.dirname, "workflow.ts");
const { code } = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger("ERROR") });
await writeFile(process.argv[2] ?? "", code);
