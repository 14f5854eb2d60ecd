import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { packageFolder } from "../../base/bundling.ts";
import { withDeadline } from "../../base/clock.ts";
import type { Running } from "../isolation/isolation.ts";
import type { Sandbox } from "../sandbox.ts";
import { Browser } from "./browser.ts";
import { Checkpoint, PROFILE } from "./checkpoint.ts";
import { DevTools } from "./devtools.ts";
import { Display, isOnKeyboard } from "./display.ts";
import { SUPERVISOR } from "./supervisor.ts";

/** It includes the wait for another worker's browser to close. */
const START_MS = 60_000;
const CLOSE_MS = 10_000;
/** Threads count, and Chromium has some two hundred with one tab. */
const PROCESSES = 2048;
const KEYSTROKES = 500;

const policy = () => ({
  source: join(packageFolder("The desktop"), "sandbox/desktop/assets/policy.json"),
  target: "/etc/chromium/policies/managed/safepoint.json",
});

export interface SessionSettings {
  width: number;
  height: number;
  memoryBytes: number;
}

/** One run of a desktop, from the start of its browser to the end. It does not keep the process alive. */
export class Session {
  readonly display: Display;
  readonly browser: Browser;
  readonly checkpoint: Checkpoint;
  /** Resolves once none of its processes is left, whatever the cause. */
  readonly ended: Promise<unknown>;
  readonly #running: Running;
  readonly #devTools: DevTools;

  private constructor(running: Running, { display, checkpoint }: Pick<Session, "display" | "checkpoint">) {
    this.#running = running;
    this.#devTools = new DevTools(running);
    this.browser = new Browser(this.#devTools);
    this.display = display;
    this.checkpoint = checkpoint;
    this.ended = running.ended;
  }

  /** Closes any other session on this profile first. If it rejects, it says what to install. */
  static async start(sandbox: Sandbox, { width, height, memoryBytes }: SessionSettings): Promise<Session> {
    await sandbox.quota.refresh();
    const { problem } = sandbox.quota;
    if (problem) throw new Error(`The desktop did not start, because ${problem}`);
    const socket = { source: await sandbox.folder("display"), target: "/tmp/.X11-unix" };
    const profile = { source: await sandbox.folder("profile"), target: PROFILE, writable: true };
    const running = await sandbox.start({
      script: SUPERVISOR,
      argv: [randomUUID(), `${width}x${height}`],
      env: { DISPLAY: ":0", HOME: "/tmp/home" },
      mounts: [profile, { ...socket, writable: true }, policy()],
      limits: { memoryBytes, processes: PROCESSES },
      online: true,
      keepsLogins: true,
      nests: true,
      watched: {},
    });
    const session = new Session(running, {
      display: new Display(sandbox, socket),
      checkpoint: new Checkpoint(sandbox, profile),
    });
    try {
      await session.browser.connect(START_MS);
    } catch (cause) {
      running.kill();
      const { outOfMemory, outOfDisk } = await running.ended;
      if (outOfDisk) throw new Error(`The desktop did not start, because ${outOfDisk}`, { cause });
      const why = outOfMemory ? "It needs more desktop.memoryBytes." : await running.errorOutput;
      throw new Error(`The desktop did not start. ${why || cause}`, { cause });
    }
    running.unref();
    return session;
  }

  /** Presses keys, which every page understands, unless the text is long or the keyboard lacks some of it. */
  async type(given: string, signal?: AbortSignal): Promise<void> {
    const text = given.replace(/\r\n?/g, "\n").toWellFormed();
    if (/(?![\n\t])\p{Cc}/u.test(text))
      throw new Error("A control character cannot be typed. Press its key.");
    const byKeys = isOnKeyboard(text) && text.length <= KEYSTROKES;
    if (byKeys || !(await this.browser.insert(text))) await this.display.type(text, signal);
  }

  /** Lets the browser write its profile. It never rejects. */
  async close(): Promise<void> {
    this.#devTools.send("Browser.close").catch(() => {});
    await withDeadline(this.ended, { ms: CLOSE_MS, onDeadline: this.#running.kill });
  }
}
