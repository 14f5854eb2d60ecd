import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** The server in which a durable subject keeps its state. Each of the subject's processes has a new one. */
export interface Server {
  pid: number;
  /** A host and a port. */
  address: string;
  /** Where Restate takes new services. */
  adminAddress?: string;
  stop(): Promise<void>;
}

export interface ServerProgram {
  /** What to do if it is not installed. Nothing, if it is. */
  missing(): string | undefined;
  /** `dir` is an empty folder, which the caller removes. */
  start(dir: string): Promise<Server>;
}

const START_MS = 60_000;
/** Linux counts a process's CPU time in hundredths of a second. */
const TICK_MS = 10;

/** Starts a program with nothing of our environment, and resolves once it is `ready`. */
export async function startProgram(options: {
  command: string[];
  env: Record<string, string>;
  ready(): Promise<boolean>;
}): Promise<Pick<Server, "pid" | "stop">> {
  const [program = "", ...args] = options.command;
  const child = spawn(program, args, { env: options.env, stdio: ["ignore", "pipe", "pipe"] });
  let log = "";
  for (const output of [child.stdout, child.stderr])
    output.on("data", (text) => {
      log = (log + text).slice(-4000);
    });
  await once(child, "spawn");
  async function stop(): Promise<void> {
    if (child.kill("SIGKILL")) await once(child, "exit");
  }
  for (
    const deadline = Date.now() + START_MS;
    !(await options.ready().catch(() => false));
    await sleep(100)
  ) {
    if (child.exitCode === null && Date.now() < deadline) continue;
    await stop();
    throw new Error(`${program} did not start:\n${log}`);
  }
  return { pid: child.pid as number, stop };
}

/** A server's CPU time so far, in all its threads, and its peak resident memory. Only Linux tells: elsewhere, NaN. */
export function usageOf({ pid }: Server): { cpuMs: number; peakMb: number } {
  if (process.platform !== "linux") return { cpuMs: Number.NaN, peakMb: Number.NaN };
  // The fields are those of proc_pid_stat(5), from the one after the program's name.
  const [user, system] =
    readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)?.split(" ").slice(11) ?? [];
  const [, peakKb] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8")) ?? [];
  return { cpuMs: (Number(user) + Number(system)) * TICK_MS, peakMb: Number(peakKb) / 1024 };
}
