// Files go through the device's shell and not `adb push` or `pull`, so adb is never given a path on the host.
// They go as base64, since `adb shell` rewrites line ends on Windows.
import { posix } from "node:path";
import type { Shell } from "./adb.ts";
import { sh } from "./script.ts";

const FAIL = sh`fail() { printf '%s\\n' "$1" >&2; exit 1; }`;

function checkPath(path: string): void {
  if (!path.startsWith("/"))
    throw new Error("A path on the phone must start with /, as /sdcard/Download/report.pdf does.");
  if (path.endsWith("/")) throw new Error(`The phone's ${path} is a folder. Give the path of a file.`);
}

/**
 * Makes or replaces a file, and the folders above it. The old file stays whole until all of the new one has arrived.
 * It installs no APK, and asks for no media scan.
 */
export async function push(shell: Shell, { path, data }: { path: string; data: Buffer }): Promise<void> {
  checkPath(path);
  const folder = posix.dirname(path);
  const script = sh`${FAIL}
    path=${path} part=${`${folder}/.part-${crypto.randomUUID()}`}
    [ -d "$path" ] && fail "The phone's $path is a folder. Give the path of a file."
    trap 'rm -f "$part"' EXIT; trap exit HUP PIPE
    mkdir -p ${folder} && base64 -d >"$part" && [ $(wc -c <"$part") -eq ${data.length} ] && mv -f "$part" "$path" ||
      fail "The phone's $path could not be written. Try under /sdcard/Download."`;
  await shell(script, { input: data.toString("base64") });
}

export async function pull(
  shell: Shell,
  { path, maxBytes }: { path: string; maxBytes: number },
): Promise<Buffer> {
  checkPath(path);
  const script = sh`${FAIL}
    path=${path}
    [ -d "$path" ] && fail "The phone's $path is a folder. Give the path of a file. It holds: $(ls "$path/" | head -n 25)"
    [ -e "$path" ] || fail "The phone has no file $path, or does not let adb see it."
    [ -f "$path" ] || fail "The phone's $path is not a regular file."
    [ -r "$path" ] || fail "The phone does not let adb read $path."
    base64 <"$path"`;
  const problem = `The phone's ${path} is larger than the limit of ${maxBytes} bytes.`;
  // Base64 takes four characters for three bytes, and some line ends.
  const data = Buffer.from(await shell(script, { limit: { bytes: 1.5 * maxBytes + 8, problem } }), "base64");
  if (data.length > maxBytes) throw new Error(problem);
  return data;
}
