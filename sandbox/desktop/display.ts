import { buffer } from "node:stream/consumers";
import { withDeadline } from "../../base/clock.ts";
import type { Mount, Running } from "../isolation/isolation.ts";
import type { Sandbox } from "../sandbox.ts";

const ACTION_MS = 20_000;
const POINTER_SECONDS = 5;
const KEY_DELAY_MS = 8;
const CHARS_AT_ONCE = 50;

const BUTTONS = { left: 1, middle: 2, right: 3 };
const WHEEL = { up: 4, down: 5, left: 6, right: 7 };

/** One chord. Nothing that matches can be taken for an option. */
const KEY = /^[A-Za-z0-9_]+(\+[A-Za-z0-9_]+)*$/;

/** X's names for keys that go by others in a browser. */
const KEY_NAMES = new Map(
  Object.entries({
    ...{ enter: "Return", return: "Return", esc: "Escape", escape: "Escape", tab: "Tab", space: "space" },
    ...{ backspace: "BackSpace", delete: "Delete", home: "Home", end: "End" },
    ...{ pageup: "Page_Up", pagedown: "Page_Down", up: "Up", down: "Down", left: "Left", right: "Right" },
    ...{ arrowup: "Up", arrowdown: "Down", arrowleft: "Left", arrowright: "Right", cmd: "ctrl" },
  }),
);

/** x11vnc reads and writes one socket, which socat makes of our two. It listens nowhere. */
const VNC = "x11vnc -inetd -q -noshm -nosel -nocmds -safer -norc -xkb -clear_all -nowf -noscr -sb 0";

export interface Point {
  x: number;
  y: number;
}

/** A screen, a mouse and a keyboard. Each use is a program in a sandbox that has nothing but the X socket. */
export class Display {
  readonly #sandbox: Sandbox;
  readonly #socket: Mount;

  constructor(sandbox: Sandbox, socket: Mount) {
    this.#sandbox = sandbox;
    this.#socket = socket;
  }

  /** A PNG. It goes through a file, because scrot cannot open a socket as its output. */
  screenshot(): Promise<Buffer> {
    return this.#run(["sh", "-c", "scrot --silent /tmp/screen.png && cat /tmp/screen.png"]);
  }

  async click(click: Point & { button?: "left" | "middle" | "right"; count?: number }): Promise<void> {
    await this.#press(click, BUTTONS[click.button ?? "left"], click.count ?? 1);
  }

  async scroll(scroll: Point & { direction: keyof typeof WHEEL; notches: number }): Promise<void> {
    await this.#press(scroll, WHEEL[scroll.direction], scroll.notches);
  }

  async key(chord: string): Promise<void> {
    const unknown = new Error(`There is no key ${chord}. Use names such as Enter, Page_Down, F5 or ctrl+a.`);
    if (!KEY.test(chord)) throw unknown;
    const keys = chord.split("+").map((key) => KEY_NAMES.get(key.toLowerCase()) ?? key);
    // With a capital letter, xdotool would hold shift too.
    const names = keys.map((key) => (keys.length > 1 && key.length === 1 ? key.toLowerCase() : key));
    // A word such as `exec` would start a new command. No command has a plus in it, and a last one is ignored.
    const argument = keys.length === 1 && /^[a-z_]{2,}$/i.test(chord) ? `${names[0]}+` : names.join("+");
    const said = await this.#run(["sh", "-c", 'xdotool key -- "$1" 2>&1', "key", argument]);
    if (said.includes("No such key name")) throw unknown;
  }

  /** It stops between pieces, since a program that is killed could leave a key held down. */
  async type(text: string, signal?: AbortSignal): Promise<void> {
    // xdotool would lend such a character a spare key, and then drop some and change the case of others.
    if (!isOnKeyboard(text))
      throw new Error("Outside a page only ASCII can be typed. Click a field in the page first.");
    const argv = ["xdotool", "type", "--delay", `${KEY_DELAY_MS}`, "--file", "-"];
    for (let typed = 0; typed < text.length; typed += CHARS_AT_ONCE) {
      if (signal?.aborted) throw new Error(`It was stopped after ${typed} characters.`);
      // xdotool takes a line feed for a key that browsers ignore. What it says of a failure may quote the text.
      await this.#run(argv, text.slice(typed, typed + CHARS_AT_ONCE).replaceAll("\n", "\r")).catch(() => {
        throw new Error(`Typing failed after ${typed} characters or more.`);
      });
    }
  }

  /** Resolves once the pointer is at this point, or has had long enough to get there. */
  async awaitPointer({ x, y }: Point): Promise<void> {
    const wait = `until [[ $(xdotool getmouselocation) == "x:$1 y:$2 "* ]] || ((SECONDS > ${POINTER_SECONDS})); do sleep 0.01; done`;
    await this.#run(["bash", "--norc", "-c", wait, "wait", `${x}`, `${y}`]);
  }

  /** Starts a VNC server for one viewer, on its input and output. It lets go of all keys when its input ends. */
  serve(): Promise<Running> {
    return this.#start(["socat", "-t", "2", "STDIO", `EXEC:${VNC}`]);
  }

  async #press({ x, y }: Point, button: number, count: number): Promise<void> {
    const repeat = count > 1 ? ["--repeat", `${count}`, "--delay", "30"] : ["--delay", "0"];
    await this.#run(["xdotool", "mousemove", "--", `${x}`, `${y}`, "click", ...repeat, `${button}`]);
  }

  #start(argv: string[]): Promise<Running> {
    return this.#sandbox.start({
      argv,
      bare: true,
      mounts: [this.#socket],
      env: { DISPLAY: ":0", HOME: "/tmp" },
    });
  }

  async #run(argv: string[], input = ""): Promise<Buffer> {
    const running = await this.#start(argv);
    running.stdin.end(input);
    const ended = Promise.all([buffer(running.stdout), running.ended]);
    const [output, { exitCode }] = await withDeadline(ended, { ms: ACTION_MS, onDeadline: running.kill });
    if (exitCode === 0) return output;
    throw new Error(`The desktop did not respond. ${(await running.errorOutput) || output}`.trim());
  }
}

export const isOnKeyboard = (text: string): boolean => /^[ -~\n\t]*$/.test(text);
