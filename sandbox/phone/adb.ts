import { text } from "node:stream/consumers";
import { withDeadline } from "../../base/clock.ts";
import { launch } from "../isolation/launch.ts";
import { type Script, sh } from "./script.ts";

/** A device, and the way to it. */
export interface Device {
  serial: string;
  /** The adb program: a path, or a name on the PATH. */
  adb: string;
  /** The port of the adb server on this machine. */
  port: number;
}

interface RunOptions {
  /** The script's standard input. Unlike the script, it shows in no command line on the host. */
  input?: string;
  /** The most output to take, and what to say when there is more. */
  limit?: { bytes: number; problem: string };
}

/**
 * Runs a script on one device, and resolves with its output. It rejects with the script's error output, or with the
 * remedy if the device cannot be reached. However it settles, the adb client has ended by then.
 */
export type Shell = (script: Script, options?: RunOptions) => Promise<string>;

const INSTALL =
  "Install Android's platform tools (apt install adb, or brew install android-platform-tools), or give the program's path as phone.adb.";
const LIMIT = { bytes: 16 * 2 ** 20, problem: "The phone sent too much output." };
const VERSION_MS = 10_000;

/** adb may exit with 0 when it loses the device halfway, so a script ends by saying that it has succeeded. */
const DONE = "[done]";

/** `ADB_TRACE` would copy what is typed into the client's error output. */
const environment = (): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("ADB_")));

const cannotSpawn = (errorOutput: string): boolean => /^spawn .* E[A-Z]+$/.test(errorOutput);

export function shellOf(device: Device, signal: AbortSignal): Shell {
  // Given an address in place of "localhost", adb starts no server of its own, which would outlive the worker.
  const client = [device.adb, "-H", "127.0.0.1", "-P", `${device.port}`, "-s", device.serial];

  return async (script, { input = "", limit = LIMIT } = {}) => {
    signal.throwIfAborted();
    const running = launch(
      [...client, "shell", "-T", `${sh`{ ${script}\n} && echo ${DONE}`}`],
      environment(),
    );
    signal.addEventListener("abort", running.kill);
    try {
      running.stdin.end(input);
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of running.stdout) {
        size += chunk.length;
        if (size > limit.bytes + DONE.length + 2) throw new Error(limit.problem);
        chunks.push(chunk);
      }
      const { exitCode } = await running.ended;
      const output = Buffer.concat(chunks).toString().trimEnd();
      if (exitCode === 0 && output.endsWith(DONE)) return output.slice(0, -DONE.length);
      signal.throwIfAborted();
      throw new Error(explain(device, await running.errorOutput, exitCode));
    } finally {
      signal.removeEventListener("abort", running.kill);
      running.stdout.destroy();
      running.kill();
      await running.ended;
    }
  };
}

function explain({ adb, port, serial }: Device, errorOutput: string, exitCode: number): string {
  if (cannotSpawn(errorOutput)) return `The program ${adb} cannot be run. ${INSTALL}`;
  const command = `adb -P ${port}`;
  const remedies: [RegExp, string][] = [
    [
      /^(\* cannot start server|cannot connect to daemon)/,
      `No adb server is listening on port ${port}. Run: ${command} start-server`,
    ],
    [
      /^adb server version/,
      `The adb server was of another version than ${adb}, which has stopped it. Start it again, and give its program as phone.adb.`,
    ],
    [
      /^device '.*' not found/,
      `The phone ${serial} is not connected. Start the emulator, and check its serial with: ${command} devices`,
    ],
    [
      /^device (unauthorized|still authorizing)/,
      `The phone ${serial} has not authorised this computer. Accept "Allow USB debugging" on its screen.`,
    ],
    [
      /^device (offline|still connecting)/,
      `The phone ${serial} is offline. Wait until it has booted, or run: ${command} reconnect offline`,
    ],
    [/^\w+ only supports allocating a pty/, `The phone ${serial} is too old. Use Android 7 or later.`],
  ];
  // Its own log lines and its name may come before the cause.
  const said = errorOutput.replace(/^(adb [A-Z] \d.*\n|.* [A-Z] adb +:.*\n|adb: |error: )+/, "");
  const remedy = remedies.find(([symptom]) => symptom.test(said))?.[1];
  if (remedy || said) return remedy ?? said;
  return exitCode === 0 || exitCode === 255
    ? `The connection to the phone ${serial} was lost, so the action may be half done. Check it with: ${command} devices`
    : `The phone's command ended with exit code ${exitCode}.`;
}

/** Says whether adb can be run: with its version if so, and with the remedy if not. It starts and contacts no server. */
export async function checkAdb(adb = "adb"): Promise<{ ok: boolean; detail: string }> {
  const running = launch([adb, "version"], environment());
  running.stdin.end();
  const ended = Promise.all([text(running.stdout).catch(() => ""), running.ended]);
  const [said, { exitCode }] = await withDeadline(ended, { ms: VERSION_MS, onDeadline: running.kill });
  const version = /^Android Debug Bridge version \S+/.exec(said)?.[0];
  if (exitCode === 0 && version) return { ok: true, detail: version };
  const problem = cannotSpawn(await running.errorOutput) ? "cannot be run" : "does not answer as adb does";
  return { ok: false, detail: `The program ${adb} ${problem}. ${INSTALL}` };
}
