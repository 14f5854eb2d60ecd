import type { Shell } from "./adb.ts";
import { type Script, sh } from "./script.ts";

export interface Point {
  x: number;
  y: number;
}

/** Each key's name in Android's `KeyEvent`, after `KEYCODE_`. */
export const KEYS = {
  back: "BACK",
  home: "HOME",
  recents: "APP_SWITCH",
  menu: "MENU",
  search: "SEARCH",
  enter: "ENTER",
  tab: "TAB",
  escape: "ESCAPE",
  backspace: "DEL",
  delete: "FORWARD_DEL",
  up: "DPAD_UP",
  down: "DPAD_DOWN",
  left: "DPAD_LEFT",
  right: "DPAD_RIGHT",
  line_start: "MOVE_HOME",
  line_end: "MOVE_END",
  volume_up: "VOLUME_UP",
  volume_down: "VOLUME_DOWN",
  wake: "WAKEUP",
} as const;
export type Key = keyof typeof KEYS;

/** A cancel stops the device's shell and not the `input` that it runs, so one `input` gets little to type. */
const PIECES = /.{1,100}/gs;

/** Android's virtual keyboard has keys for little else, and `input text` crashes on a character with no key. */
const NO_KEY = /[^ -~\n\t]/u;

export async function tap(shell: Shell, { x, y }: Point): Promise<void> {
  await shell(sh`input tap ${x} ${y}`);
}

/** One that goes nowhere is a long press. */
export async function swipe(
  shell: Shell,
  { from, to, ms }: { from: Point; to: Point; ms: number },
): Promise<void> {
  await shell(sh`input swipe ${from.x} ${from.y} ${to.x} ${to.y} ${ms}`);
}

export async function press(shell: Shell, key: Key, times: number): Promise<void> {
  const codes = Array.from({ length: times }, () => sh`${`KEYCODE_${KEYS[key]}`}`);
  await shell(sh`input keyevent ${codes.reduce((line, code) => sh`${line} ${code}`)}`);
}

/** Types all of the text, or refuses before it has typed any. A line end presses Enter. */
export async function typeText(shell: Shell, given: string): Promise<void> {
  const text = given.replaceAll("\r\n", "\n");
  const [stray] = NO_KEY.exec(text) ?? [];
  if (stray)
    throw new Error(`${JSON.stringify(stray)} cannot be typed: adb types only ASCII. Nothing was typed.`);
  await enter(
    shell,
    wordsFor(text).map((word) => sh`input text ${word} || exit`),
  );
}

/** The same, but no part of the text can come back in an error. */
export async function typeSecret(shell: Shell, secret: string): Promise<void> {
  // A tab or a line end would send the rest to another field, which may show it.
  if (/[^ -~]/.test(secret))
    throw new Error("The secret cannot be typed: it must be one line of ASCII. Nothing was typed.");
  await enter(
    shell,
    wordsFor(secret).map((word) => sh`input text ${word} >/dev/null 2>&1 || exit`),
  );
}

/** `input text` reads "%s" as a space, and has no escape for it. So a literal one is typed in two goes. */
const wordsFor = (text: string): string[] =>
  text
    .split(/(?<=%)(?=s)/)
    .flatMap((run) => run.match(PIECES) ?? [])
    .map((piece) => piece.replaceAll(" ", "%s"));

/** The commands go by standard input, to keep them out of the host's process list. */
async function enter(shell: Shell, commands: readonly Script[]): Promise<void> {
  await shell(sh`eval "$(cat)"`, { input: `${sh`${commands}`}` });
}
