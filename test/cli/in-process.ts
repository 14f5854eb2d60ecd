import { PassThrough, Readable } from "node:stream";
import { vi } from "vitest";
import { run } from "../../cli/program.ts";
import { terminal } from "./terminal.ts";

/**
 * Runs a command in this process, one at a time. `args` is an array, or a string to split at spaces. With `keys`, stdin
 * is a terminal on which they are typed at the first prompt.
 */
export async function safepoint(args, { input = "", keys } = {}) {
  const printed = { stdout: "", stderr: "" };
  const stdin = keys === undefined ? Readable.from([Buffer.from(input)]) : terminal().input;
  const [stdout, stderr] = ["stdout", "stderr"].map((name) =>
    new PassThrough().setEncoding("utf8").on("data", (text) => (printed[name] += text)),
  );
  if (keys !== undefined) stderr.once("data", () => setImmediate(() => stdin.write(keys)));
  const spies = [
    ...Object.entries({ stdin, stdout, stderr }).map(([name, stream]) =>
      vi.spyOn(process, name, "get").mockReturnValue(stream),
    ),
    vi.spyOn(console, "error").mockImplementation((text) => (printed.stderr += `${text}\n`)),
  ];
  try {
    const code = await run(typeof args === "string" ? args.split(" ") : args);
    await new Promise(setImmediate);
    const lines = printed.stdout.split("\n").slice(0, -1);
    return {
      code,
      ...printed,
      json: lines.every((line) => line[0] === "{") && lines.map((line) => JSON.parse(line)),
    };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}
