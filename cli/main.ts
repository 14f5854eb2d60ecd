#!/usr/bin/env node
import { loadEnvFile } from "./env-file.ts";
import { EXIT } from "./failure.ts";
import { run } from "./program.ts";

const streams = [process.stdout, process.stderr];

for (const stream of streams) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
    if (stream === process.stdout) process.exit(EXIT.ok);
  });
}

loadEnvFile();
const code = await run(process.argv.slice(2));
// A user's module may hold the process open, so it must exit; and exiting drops what a pipe has not yet taken.
await Promise.all(streams.map((stream) => new Promise((resolve) => stream.write("", resolve))));
process.exit(code);
