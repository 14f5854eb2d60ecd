import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import { devNull } from "node:os";
import { within } from "../../base/clock.ts";
import type { Program } from "./options.ts";
import { getDefaultEnvironment } from "./sdk.ts";

const GROUPED = process.platform !== "win32";
const GRACE_MS = 1000;
const O_CLOEXEC = 0o2000000;

/**
 * Starts a server in a session of its own. So it has no terminal, a Ctrl-C that is meant for the worker does
 * not cut its calls short, and whatever a launcher such as `npx` starts can be ended with it.
 */
export function startServer({ command, args = [], env = {}, cwd }: Program): ChildProcessWithoutNullStreams {
  const nothing = openSync(devNull, "r");
  try {
    const leaks = inheritedDescriptors();
    const stdio = Array.from({ length: Math.max(2, ...leaks) + 1 }, (_, fd) =>
      fd <= 2 ? "pipe" : leaks.includes(fd) ? nothing : "ignore",
    );
    const given = Object.entries(env).filter(([, value]) => value !== undefined);
    return spawn(command, args, {
      cwd,
      env: { ...getDefaultEnvironment(), ...Object.fromEntries(given) },
      stdio,
      detached: GROUPED,
      windowsHide: true,
    }) as ChildProcessWithoutNullStreams;
  } finally {
    closeSync(nothing);
  }
}

/** The protocol's order: the end of its input, then SIGTERM, then SIGKILL, which also takes what it has left behind. */
export async function stopServer(child: ChildProcess, exited: Promise<void>): Promise<void> {
  child.stdin?.end();
  if (!(await within(GRACE_MS, exited))) {
    signalAll(child, "SIGTERM");
    await within(GRACE_MS, exited);
  }
  signalAll(child, "SIGKILL");
  await within(GRACE_MS, exited);
}

function signalAll({ pid }: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (pid !== undefined) process.kill(GROUPED ? -pid : pid, signal);
  } catch {
    // None of them is left.
  }
}

/** Node's own files close in a child, but an addon's may not: LevelDB's, for one, stay open. */
function inheritedDescriptors(): number[] {
  const read = <Value>(attempt: () => Value): Value | undefined => {
    try {
      return attempt();
    } catch {
      return undefined;
    }
  };
  return (read(() => readdirSync("/proc/self/fdinfo")) ?? []).map(Number).filter((fd) => {
    const flags = read(() => /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "utf8"))?.[1]);
    return flags !== undefined && (Number.parseInt(flags, 8) & O_CLOEXEC) === 0;
  });
}
