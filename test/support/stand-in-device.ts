// What adb takes for an Android device: the transport protocol and its shell service, in front of a real `sh`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { findProgram } from "../../sandbox/isolation/launch.ts";
import { tempDir } from "./harness.ts";

const VERSION = 0x01000001;
const MAX_PAYLOAD = 256 * 1024;
const SHELL = { stdin: 0, stdout: 1, stderr: 2, exit: 3, closeStdin: 4 };

/** Android's shell is mksh. */
const SH = findProgram("mksh") ?? "/bin/sh";

/** The only real programs on its PATH. */
const TOOLS = ["base64", "cat", "head", "ls", "mkdir", "mv", "printf", "rm", "sleep", "wc"];
const ANDROID = ["am", "cmd", "input", "screencap", "uiautomator"];

/**
 * `greeting` is how it answers the server: "device", "old" (no shell protocol), "unauthorized" or "silent".
 * Android's programs record their arguments, and then do what `program` has told them to.
 */
export async function standInDevice({ greeting = "device" } = {}) {
  const root = tempDir();
  const [bin, tmp, sdcard] = ["bin", "tmp", "sdcard"].map((name) => join(root, name));
  for (const folder of [bin, tmp, sdcard]) mkdirSync(folder);
  for (const name of TOOLS) symlinkSync(findProgram(name), join(bin, name));
  const log = join(root, "calls");
  function program(name, body = "") {
    // It may be a link to a program of the host's, which must not be written to.
    rmSync(join(bin, name), { force: true });
    writeFileSync(join(bin, name), `#!/bin/sh\nprintf '%s\\0' $# ${name} "$@" >>${log}\n${body}\n`, {
      mode: 0o755,
    });
  }
  for (const name of ANDROID) program(name);

  const sockets = new Set();
  const shells = new Set();
  const commands = [];
  const startShell = (command) => {
    commands.push(command);
    const shell = spawn(SH, ["-c", command], {
      cwd: root,
      env: { PATH: bin, TMPDIR: tmp },
      detached: true,
    });
    shells.add(shell.on("close", () => shells.delete(shell)));
    return shell;
  };
  const server = createServer((socket) => {
    sockets.add(socket.setNoDelay().on("error", () => {}));
    serve(socket, greeting, startShell);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(async () => {
    for (const socket of sockets) socket.destroy();
    server.close();
    await Promise.all([...shells].map(killGroup));
  });

  return {
    serial: `127.0.0.1:${server.address().port}`,
    root,
    tmp,
    sdcard,
    program,
    /** The command lines that adb has asked its shell for. */
    commands,
    busy: () => shells.size > 0,
    hungUp: () => [...shells].every(({ killed }) => killed),
    /** The argv of each run of one of Android's programs. */
    calls() {
      const words = existsSync(log) ? readFileSync(log, "utf8").split("\0").slice(0, -1) : [];
      const calls = [];
      while (words.length > 0) calls.push(words.splice(0, Number(words.shift()) + 1));
      return calls;
    },
    forget: () => writeFileSync(log, ""),
    /** Drops the connection. It still holds its port, and stays silent when the server comes back. */
    unplug() {
      greeting = "silent";
      for (const socket of sockets) socket.destroy();
    },
  };
}

async function killGroup(shell) {
  const closed = once(shell, "close");
  try {
    process.kill(-shell.pid, "SIGKILL");
  } catch {}
  await closed;
}

/** Calls `take` with each frame of a stream, whose header holds the length of its body. */
function frames({ header, lengthAt }, take) {
  let held = Buffer.alloc(0);
  return (bytes) => {
    held = Buffer.concat([held, bytes]);
    while (held.length >= header && held.length >= header + held.readUInt32LE(lengthAt)) {
      const frame = held.subarray(0, header + held.readUInt32LE(lengthAt));
      held = held.subarray(frame.length);
      take(frame, frame.subarray(header));
    }
  };
}

function serve(socket, greeting, startShell) {
  const streams = new Map();
  function send(command, first, second, body = Buffer.alloc(0)) {
    const header = Buffer.alloc(24);
    header.write(command);
    const sum = command === "WRTE" ? 0 : body.reduce((total, byte) => total + byte, 0);
    for (const [index, value] of [first, second, body.length, sum, ~header.readUInt32LE() >>> 0].entries())
      header.writeUInt32LE(value, 4 + 4 * index);
    socket.write(Buffer.concat([header, body]));
  }
  const handlers = {
    CNXN() {
      const banner = `device::features=${greeting === "old" ? "" : "shell_v2,cmd"}`;
      if (greeting === "unauthorized") handlers.AUTH(0);
      else if (greeting !== "silent") send("CNXN", VERSION, MAX_PAYLOAD, Buffer.from(banner));
    },
    // It answers each signature with a new challenge, and a public key (3) with nothing.
    AUTH: (type) => type !== 3 && send("AUTH", 1, 0, Buffer.alloc(20)),
    OPEN(id, _, body) {
      const command = /^shell,v2,[^:]*raw:([^\0]*)/.exec(body.toString())?.[1];
      if (command === undefined) return send("CLSE", 0, id);
      send("OKAY", id, id);
      streams.set(
        id,
        shellStream(startShell(command), (name, data) => send(name, id, id, data)),
      );
    },
    WRTE: (id, _, body) => streams.get(id)?.write(body),
    OKAY: (id) => streams.get(id)?.ready(),
    CLSE: (id) => streams.get(id)?.hangUp(),
  };
  const take = (frame, body) =>
    handlers[frame.toString("latin1", 0, 4)](frame.readUInt32LE(4), frame.readUInt32LE(8), body);
  socket.on("data", frames({ header: 24, lengthAt: 12 }, take));
  socket.on("close", () => {
    for (const stream of streams.values()) stream.hangUp();
  });
}

/** One run of the shell service. A write waits for the answer to the one before. */
function shellStream(shell, send) {
  const outbox = [];
  let state = "ready";
  function flush() {
    if (state !== "ready" || outbox.length === 0) return;
    const next = outbox.shift();
    state = next ? "waiting" : "closed";
    send(next ? "WRTE" : "CLSE", next);
  }
  function emit(kind, data) {
    const header = Buffer.from([kind, 0, 0, 0, 0]);
    header.writeUInt32LE(data.length, 1);
    outbox.push(Buffer.concat([header, data]), ...(kind === SHELL.exit ? [undefined] : []));
    flush();
  }
  shell.stdin.on("error", () => {});
  shell.stdout.on("data", (data) => emit(SHELL.stdout, data));
  shell.stderr.on("data", (data) => emit(SHELL.stderr, data));
  shell.on("close", (code) => emit(SHELL.exit, Buffer.from([code ?? 129])));
  const read = frames({ header: 5, lengthAt: 1 }, ([kind], data) => {
    if (kind === SHELL.stdin) shell.stdin.write(data);
    if (kind === SHELL.closeStdin) shell.stdin.end();
  });
  return {
    write(data) {
      read(data);
      send("OKAY");
    },
    ready() {
      if (state === "waiting") state = "ready";
      flush();
    },
    // As adbd does, it signals the shell alone, and not what the shell has started.
    hangUp() {
      state = "closed";
      shell.kill("SIGHUP");
      shell.stdin.destroy();
    },
  };
}
