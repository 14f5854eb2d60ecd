import type { Shell } from "./adb.ts";
import { sh } from "./script.ts";

const PNG_START = Buffer.from("89504e470d0a1a0a", "hex");
const PNG_END = Buffer.from("49454e44ae426082", "hex");
const SCREENSHOT = { bytes: 64 * 2 ** 20, problem: "The phone's screenshot is too large." };

export async function screenshot(shell: Shell): Promise<{ png: Buffer; width: number; height: number }> {
  const png = Buffer.from(await shell(sh`screencap -p | base64`, { limit: SCREENSHOT }), "base64");
  if (!png.subarray(0, 8).equals(PNG_START) || !png.subarray(24).subarray(-8).equals(PNG_END))
    throw new Error(
      "The phone gave no screenshot. The app on its screen may forbid them: try phone_ui_tree.",
    );
  return { png, width: png.readUInt32BE(16), height: png.readUInt32BE(20) };
}

/** The active window's elements, as uiautomator's XML. */
export function dumpWindow(shell: Shell): Promise<string> {
  // uiautomator exits with 0 when it fails. Only the lack of a file tells, so the name must be a new one.
  return shell(sh`
    file=\${TMPDIR:-/data/local/tmp}/${`window-${crypto.randomUUID()}.xml`}
    trap 'rm -f "$file"' EXIT; trap exit HUP PIPE
    said=$(uiautomator dump "$file" 2>&1)
    [ -s "$file" ] || { printf '%s\\n' "The screen could not be read: try again, or take a screenshot. $said" >&2; exit 1; }
    cat "$file"`);
}
