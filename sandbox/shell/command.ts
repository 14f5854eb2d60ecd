import type { Sandbox } from "../sandbox.ts";
import type { Output } from "./output.ts";

export interface CommandOptions {
  command: string;
  /** For the command alone: it never changes how the sandbox is set up. */
  env: Readonly<Record<string, string>>;
  output: Output;
  signal: AbortSignal;
  timeoutMs: number;
  /** From SIGTERM to SIGKILL. */
  graceMs: number;
  /** The command is stopped once it has written this much. */
  outputBytes: number;
  /** Its sandbox has been launched. */
  onStart?(): void;
  /** Takes each piece of output, masked. No more is read until it resolves. */
  onText?(text: string): unknown;
}

export interface Outcome {
  exitCode: number;
  /** Why it did not end by itself. */
  stopped?: "cancel" | "time" | "output" | "memory" | "disk" | undefined;
  /** The cause and the remedy, if it was stopped for its use of the disk, or a limit on that may have failed it. */
  disk?: string | undefined;
  /** The processes that it left in the background, and the command lines of the first few. */
  killed?: { count: number; names: string[] } | undefined;
}

const TICK_MS = 20;

/** How a write past the limit on a file's length shows: as SIGXFSZ, or in what a shell or a program says of it. */
const FILE_TOO_LARGE = 128 + 25;
const REFUSED = /File size limit exceeded|file too large/i;

/**
 * How long a child that still holds the output, such as `tee`, may outlive the command: at rest, and in all. One
 * that waits for a processor, for the disk or for the worker to read is not at rest.
 */
const REST_MS = 240;
const LINGER_MS = 5000;

/** A supervisor that cannot fork, or that the command has stalled, is killed this long after the grace period. */
const BACKSTOP_MS = 500;

/** How long a process that was left behind gets to start its program, by which it is then named. */
const NAMING_MS = 200;
const NAMED = 5;
const NAME_CHARS = 120;

/** A line of the supervisor's error output: the number of processes that it kills, and their names. */
const KILLED = /^killed\t(.*)\n?/gm;

/**
 * Process 1. It ends when the command does, and kills whatever the command has left. The end of its input tells
 * it to stop: the worker closes that, and so does the worker's death, under any back end.
 * Output passes through `cat`, because ours is a socket, which a program cannot open as `/dev/stdout`.
 * The processes before `cat`, and their children, are the network's. A name is cut between words, since a part of a
 * credential would not be masked.
 */
const SUPERVISOR = `
trap '' TERM
exec 3<&0 4> >(exec -c cat) 5>&2 </dev/null >/dev/null 2>&1
relay=$!
signal() {
  local path pid none=1
  for path in /proc/[0-9]*; do
    pid=\${path##*/}
    ((pid > relay && pid != BASHPID)) && kill "$1" "$pid" && none=0
  done
  return $none
}
at_work() {
  local path stat
  for path in /proc/[0-9]*; do
    [[ $path != /proc/$BASHPID ]] && read -r stat <"$path/stat" && [[ $stat == *") "[RD]" "* ]] && return
  done
  read -t 0 <"/proc/$relay/fd/0"
}
linger() {
  for ((tick = rest = 0; tick < ${LINGER_MS / TICK_MS} && rest++ < ${REST_MS / TICK_MS}; tick++)); do
    read -rt ${TICK_MS / 1000} _ <&3
    (($? > 128)) || return
    at_work && rest=0
  done
}
find_left() {
  local path pid stat state parent
  left=()
  for path in /proc/[0-9]*; do
    pid=\${path##*/}
    ((pid > relay && pid != BASHPID && pid != watcher && pid != sweeper)) && read -r stat <"$path/stat" || continue
    stat=\${stat##*) } state=\${stat::1} parent=\${stat:2} parent=\${parent%% *}
    [[ $state != Z ]] && ((parent == 1 || parent > relay)) && left+=("$path")
  done
  ((\${#left[@]}))
}
report() {
  local path name word line
  find_left || return
  for path in "\${left[@]::${NAMED}}"; do
    name=
    while IFS= read -rd '' word; do
      [[ $word != *[[:cntrl:]]* ]] && ((\${#name} + \${#word} < ${NAME_CHARS})) || { name+=\${name:+ …}; break; }
      name+=\${name:+ }$word
    done <"$path/cmdline"
    [[ $name ]] || read -r name <"$path/comm"
    line+=$'\\t'$name
  done
  printf 'killed\\t%s%s\\n' "\${#left[@]}" "$line" >&5
}
finish() {
  trap '' USR1
  { linger; kill -STOP -1; report; signal -KILL; kill -CONT "$relay"; } &
  sweeper=$!
  wait "$relay"
  if find_left; then
    kill -KILL "$sweeper"
    for ((tick = 0; tick < ${NAMING_MS / TICK_MS}; tick++)); do
      read -rt ${TICK_MS / 1000} _ <&3
      (($? > 128)) && at_work || break
    done
    report
  fi
  exit "$1"
}
stop() {
  kill -STOP -1; signal -TERM; kill -CONT -1
  for ((tick = 0; tick < $1; tick++)); do signal -0 && sleep ${TICK_MS / 1000} || break; done
  finish 143
}
trap 'stop "$2"' USR1
(trap - INT QUIT TERM; export "\${@:3}"; exec -a bash "$BASH" -c -- "$1" >&4 2>&4 3<&- 4>&- 5>&-) &
command=$!
exec 4>&-
{ read -r _ <&3; kill -USR1 1; } &
watcher=$!
wait "$command"
finish $?
`;

/** With no terminal, programs should neither wait for one nor hold their output back. Git needs an address. */
const ENV = {
  TERM: "dumb",
  PAGER: "cat",
  PYTHONUNBUFFERED: "1",
  GIT_TERMINAL_PROMPT: "0",
  EMAIL: "agent@sandbox.invalid",
};

/** Runs a command with bash, and resolves once none of its processes is left. It rejects if the sandbox fails. */
export async function runCommand(sandbox: Sandbox, options: CommandOptions): Promise<Outcome> {
  const { command, output, signal, timeoutMs, graceMs, outputBytes, onText } = options;
  const fileBytes = await sandbox.quota.admit(command);
  signal.throwIfAborted();
  const variables = Object.entries({ ...ENV, ...options.env }).map((pair) => pair.join("="));
  const running = await sandbox.start({
    script: SUPERVISOR,
    argv: [command, `${Math.ceil(graceMs / TICK_MS)}`, ...variables],
    secrets: sandbox.credentials,
    online: true,
    lowPriority: true,
    watched: { command },
    limits: { fileBytes },
  });
  options.onStart?.();
  let stopped: Outcome["stopped"];
  let timer = setTimeout(() => stop("time"), timeoutMs);
  function stop(reason: Outcome["stopped"]): void {
    if (stopped) return;
    stopped = reason;
    running.stdin.end();
    clearTimeout(timer);
    timer = setTimeout(running.kill, graceMs + BACKSTOP_MS);
  }
  const cancel = (): void => stop("cancel");
  signal.addEventListener("abort", cancel);
  if (signal.aborted) cancel();

  try {
    for await (const text of sandbox.mask.stream(running.stdout.setEncoding("utf8"))) {
      if (output.bytes > outputBytes) continue;
      await output.add(text);
      await onText?.(text);
      if (output.bytes > outputBytes) stop("output");
    }
    const { exitCode, outOfMemory, outOfDisk } = await running.ended;
    if (outOfDisk) return { exitCode, stopped: "disk", disk: outOfDisk };
    const said = await running.errorOutput;
    const errorOutput = said.replace(KILLED, "");
    if (exitCode !== 0 && errorOutput && !stopped) throw new Error(`The sandbox failed. ${errorOutput}`);
    // The command itself had ended, and only what it left behind ran out of time.
    if (stopped === "time" && exitCode < 128) stopped = undefined;
    const refused = exitCode === FILE_TOO_LARGE || REFUSED.test(`${output}`);
    const disk = sandbox.quota.remarkOn({ fileBytes, refused });
    return { exitCode, disk, stopped: outOfMemory ? "memory" : stopped, killed: killedIn(said) };
  } finally {
    signal.removeEventListener("abort", cancel);
    clearTimeout(timer);
    running.kill();
    await output.close();
  }
}

/** A second report has only what the first one's kill had not yet ended. */
function killedIn(errorOutput: string): Outcome["killed"] {
  const [first] = errorOutput.matchAll(KILLED);
  const [count, ...names] = first?.[1]?.split("\t") ?? [];
  return count ? { count: Number(count), names } : undefined;
}
