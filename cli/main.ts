#!/usr/bin/env node
import { loadEnvFile } from "./env-file.ts";
import { EXIT } from "./failure.ts";
import { run } from "./program.ts";
import { warn } from "./view/printer.ts";

const streams = [process.stdout, process.stderr];

for (const stream of streams) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (stream !== process.stdout) return;
    if (error.code === "EPIPE") process.exit(EXIT.ok);
    warn(`Cannot write the output: ${error.message}`);
    process.exit(EXIT.failed);
  });
}

loadEnvFile();
const code = await run(process.argv.slice(2));
// A user's module may hold the process open, so it must exit; and exiting drops what a pipe has not yet taken.
await Promise.all(streams.map((stream) => new Promise((resolve) => stream.write("", resolve))));
process.exit(code);
