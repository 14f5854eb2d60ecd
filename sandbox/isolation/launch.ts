import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import type { Socket } from "node:net";
import { constants as system } from "node:os";
import { delimiter, resolve } from "node:path";
import type { Program, Running } from "./isolation.ts";

const ERROR_OUTPUT_CHARS = 2000;

/** The full path of a program on the host's PATH. */
export function findProgram(name: string): string | undefined {
  const paths = (process.env.PATH ?? "").split(delimiter).map((folder) => resolve(folder, name));
  return paths.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

/** Bash would read its startup file because its input is a socket, and without `-p` one that the environment names. */
export const bashArguments = ({ script, argv }: Pick<Program, "script" | "argv">): string[] => [
  ...["--norc", "-pc", script, "sandbox"],
  ...argv,
];

/** Starts a back end's own program on the host. It inherits `files` from descriptor 3 on: bytes to read, or open files. */
export function launch(
  [program = "", ...args]: readonly string[],
  env: NodeJS.ProcessEnv,
  files: readonly (Buffer | number)[] = [],
): Running & { pid: number | undefined } {
  // In a session of its own, a Ctrl-C that is meant for the worker does not reach it.
  const grouped = process.platform !== "win32";
  const inherited = files.map((file) => (typeof file === "number" ? file : "pipe"));
  const child = spawn(program, args, {
    env,
    detached: grouped,
    stdio: ["pipe", "pipe", "pipe", ...inherited],
  });
  const { stdin, stdout, stderr, pid } = child as ChildProcessWithoutNullStreams;
  for (const [index, file] of files.entries()) {
    if (typeof file === "number") continue;
    const pipe = child.stdio[3 + index] as Socket;
    pipe.on("error", () => {}).end(file, () => pipe.destroy());
  }
  let said = "";
  const note = (text: string): void => {
    said = (said + text).slice(-ERROR_OUTPUT_CHARS);
  };
  child.on("error", ({ message }) => note(message));
  stderr.setEncoding("utf8").on("data", note);
  stdin.on("error", () => {});
  const ended = new Promise<Awaited<Running["ended"]>>((resolve) =>
    child.on("close", (code, signal) =>
      resolve({ exitCode: signal ? 128 + system.signals[signal] : (code ?? 1), outOfMemory: false }),
    ),
  );
  return {
    pid,
    stdin,
    stdout,
    ended,
    errorOutput: ended.then(() => said.trim()),
    kill() {
      if (pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
      // The whole group: a child that bubblewrap is still setting up would wait for its dead parent for ever.
      process.kill(grouped ? -pid : pid, "SIGKILL");
    },
    unref() {
      for (const handle of [child, stdin, stdout, stderr]) (handle as Socket).unref();
    },
  };
}

/** Waits for a program that takes no input. If it fails, this rejects with its error output. */
export async function succeeds(running: Running): Promise<void> {
  running.stdin.end();
  running.stdout.resume();
  const { exitCode } = await running.ended;
  if (exitCode !== 0) throw new Error((await running.errorOutput) || `It ended with exit code ${exitCode}.`);
}

/** Remembers a success. A failure is tried again, since its cause may have been mended. */
export function untilItWorks<Value>(attempt: () => Promise<Value>): () => Promise<Value> {
  let result: Promise<Value> | undefined;
  return () =>
    (result ??= attempt().catch((error: unknown) => {
      result = undefined;
      throw error;
    }));
}
