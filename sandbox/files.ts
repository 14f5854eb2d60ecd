// Files are read and written by a program in the sandbox, where no link and no race can lead to the host's.

import { posix } from "node:path";
import { text } from "node:stream/consumers";
import type { Running } from "./isolation/isolation.ts";
import { PROJECT, WORKSPACE } from "./layout.ts";
import type { Sandbox } from "./sandbox.ts";

const LONGEST_PATH = 4000;

/** Folders of the workspace that a relative path reaches too, where the project has nothing of that name. */
const BESIDE_PROJECT = /^(shared|downloads|\.logs)(\/|$)/;

/** It makes `$1` absolute. A new file under `shared` is the project's only if the project has such a folder. */
const RESOLVE = `
fail() { printf '%s\\n' "$*" >&2; exit 1; }
file=$1; shift
case $file in /*) ;; *)
  from=${PROJECT}
  [ -e "$from/$file" ] || if [ -e "${WORKSPACE}/$file" ] || { [ "\${file%%/*}" = shared ] && ! [ -e "$from/shared" ]; }
  then from=${WORKSPACE}; fi
  file=$from/$file
esac
set -- "$file" "$@"
path=$(realpath -m -- "$1") || exit
case $path/ in ${WORKSPACE}/*) ;; *) fail "$1 leads out of ${WORKSPACE}." ;; esac
[ -d "$path" ] && fail "$1 is a folder."
`;

const FIND = `${RESOLVE}
[ -e "$path" ] || fail "There is no file $1."
[ -f "$path" ] || fail "$1 is not a regular file."
`;

const READ = `${FIND}exec cat -- "$path"`;

const READ_IF_THERE = `${RESOLVE}[ ! -f "$path" ] || exec cat -- "$path"`;

/** The old file stays whole until all of the new one has arrived. */
const WRITE = `${RESOLVE}
mkdir -p -- "\${path%/*}" || exit
part=\${path%/*}/.part-$3
trap 'rm -f -- "$part"' EXIT
cat >"$part" && [ "$(wc -c <"$part")" = "$2" ] || fail "$1 could not be written."
[ -f "$path" ] && chmod --reference="$path" -- "$part"
mv -fT -- "$part" "$path" && printf %s "$1"
`;

/** A path as the sandbox sees it. A relative one starts from the project, and `~` is the workspace. */
export function workspacePath(given: string): string {
  if (given.length > LONGEST_PATH) throw new Error(`A path may have ${LONGEST_PATH} characters.`);
  const path = posix.resolve(PROJECT, given.replace(/^~(?=\/|$)/, WORKSPACE));
  if (`${path}/`.startsWith(`${WORKSPACE}/`)) return path;
  throw new Error(`${given} is outside ${WORKSPACE}.`);
}

/** The path for `RESOLVE`. It stays relative if only the sandbox can tell which folder it means. */
function argumentFor(given: string): string {
  const path = workspacePath(given);
  const relative = posix.normalize(given);
  return BESIDE_PROJECT.test(given) && BESIDE_PROJECT.test(relative) ? relative : path;
}

export interface Transfer {
  path: string;
  signal?: AbortSignal | undefined;
}

/** Waits for a script to end. `stop` is called to end it on an abort. */
async function endOf(
  running: Running,
  { signal, stop }: Pick<Transfer, "signal"> & { stop(): void },
): Promise<void> {
  if (signal?.aborted) stop();
  signal?.addEventListener("abort", stop);
  const { exitCode } = await running.ended;
  signal?.removeEventListener("abort", stop);
  if (exitCode === 0) return;
  signal?.throwIfAborted();
  throw new Error(await running.errorOutput);
}

/** A file's path, with its links followed. It rejects if the file could not be read. */
export async function findFile(sandbox: Sandbox, { path, signal }: Transfer): Promise<string> {
  const argv = ["sh", "-c", `${FIND}: <"$path" && printf %s "$path"`, "find", argumentFor(path)];
  const running = await sandbox.start({ argv });
  const [found] = await Promise.all([text(running.stdout), endOf(running, { signal, stop: running.kill })]);
  return found;
}

interface Reading extends Transfer {
  /** A file that is not there counts as empty. */
  optional?: boolean;
}

export async function* streamFile(
  sandbox: Sandbox,
  { path, signal, optional }: Reading,
): AsyncGenerator<Buffer> {
  const running = await sandbox.start({
    argv: ["sh", "-c", optional ? READ_IF_THERE : READ, "read", argumentFor(path)],
  });
  const ended = endOf(running, { signal, stop: running.kill });
  const settled = ended.catch(() => {});
  try {
    yield* running.stdout;
    await ended;
  } finally {
    running.kill();
    await settled;
  }
}

export async function readFile(sandbox: Sandbox, transfer: Reading & { maxBytes: number }): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of streamFile(sandbox, transfer)) {
    size += chunk.length;
    if (size > transfer.maxBytes)
      throw new Error(`${transfer.path} is larger than the limit of ${transfer.maxBytes} bytes.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Makes or replaces a file, and the folders above it. Returns its full path. */
export async function writeFile(
  sandbox: Sandbox,
  transfer: Transfer & { data: Uint8Array },
): Promise<string> {
  const { data, signal } = transfer;
  const path = argumentFor(transfer.path);
  if (transfer.path.endsWith("/"))
    throw new Error(`${transfer.path} names a folder. Give the path of a file.`);
  await sandbox.quota.reserve(data.length, path.split("/").length);
  signal?.throwIfAborted();
  const argv = ["sh", "-c", WRITE, "write", path, `${data.length}`, crypto.randomUUID()];
  const running = await sandbox.start({ argv });
  const written = text(running.stdout);
  // On an abort, close the script's input, so that it removes its partial file. A kill would leave that behind.
  const ended = endOf(running, { signal, stop: () => running.stdin.destroy() });
  running.stdin.end(data);
  return (await Promise.all([written, ended]))[0];
}
