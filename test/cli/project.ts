import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeAll, onTestFinished } from "vitest";
import { tempDir, until } from "../support/harness.ts";
import { sharedBuild } from "../support/shared-build.ts";

export const inRepo = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Has the package built before this file's tests. Returns a function that makes a project which has installed it. */
export function useBuild() {
  let built;
  beforeAll(async () => {
    built = await sharedBuild();
  });
  return (options) => makeProject(built, options);
}

function makeProject(built, { type = "module", files = {} } = {}) {
  const dir = tempDir();
  const path = (...names) => join(dir, ...names);
  mkdirSync(path("node_modules"));
  symlinkSync(built, path("node_modules/safepoint"));
  for (const peer of ["openai", "zod"])
    symlinkSync(inRepo(`node_modules/${peer}`), path("node_modules", peer));
  copyFileSync(inRepo("test/cli/fixtures/agent.ts"), path("agent.ts"));
  const write = (name, text = "") => writeFileSync(path(name), text);
  write("package.json", JSON.stringify({ type }));
  for (const [name, text] of Object.entries(files)) write(name, text);

  /** `args` is an array, or a string to split at spaces. The child gets none of our environment but PATH. */
  function start(args, { env, input } = {}) {
    const words = typeof args === "string" ? args.split(" ") : args;
    const child = spawn(process.execPath, [join(built, "dist/cli/main.js"), ...words], {
      cwd: dir,
      env: { PATH: process.env.PATH, ...env },
    });
    const command = {
      child,
      stdout: "",
      stderr: "",
      get json() {
        return command.stdout
          .split("\n")
          .slice(0, -1)
          .map((line) => JSON.parse(line));
      },
      printed: (text) => until(() => (command.stdout + command.stderr).includes(text)),
      ended: once(child, "close").then(([code]) => Object.assign(command, { code })),
      kill(signal) {
        child.kill(signal);
        return command.ended;
      },
    };
    for (const name of ["stdout", "stderr"]) {
      child[name].setEncoding("utf8").on("data", (text) => (command[name] += text));
    }
    if (input !== undefined) child.stdin.end(input);
    onTestFinished(() => command.kill("SIGKILL"));
    return command;
  }

  async function serve(args = "agent.ts", options = {}) {
    const server = start(`serve ${args}`, options);
    await until(() => server.stdout.includes("\n") || server.code !== undefined);
    if (server.code !== undefined) throw new Error(`serve has ended: ${server.stdout}${server.stderr}`);
    return server;
  }

  return { path, write, start, serve, run: (args, options) => start(args, options).ended };
}
