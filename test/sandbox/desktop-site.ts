import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { tempDir, until } from "../support/harness.ts";
import { needs, withSandbox } from "../support/sandbox.ts";

export const needsDesktop = (title) =>
  needs(title, "bwrap", "Xvfb", "chromium", "matchbox-window-manager", "xdotool", "scrot", "x11vnc", "socat");

export const PASSWORD = "Tr0ub4dor&3_<horse>";

/** Each page's one control fills the window, so a click at this point meets it. */
export const MIDDLE = { x: 640, y: 400 };
export const FILL = 'style="position:fixed;inset:0;width:100%;height:100%;font-size:40px"';

/** A site with a login, whose cookie ends with the browser's session. `pages` are more of it, by their paths. */
export async function startSite(pages = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { url, method, headers } = request;
    const body = await text(request);
    requests.push({ url, method, body });
    response.setHeader("content-type", "text/html; charset=utf-8");
    const page = pages[url];
    if (page) return typeof page === "function" ? page(response) : response.end(page);
    if (new URLSearchParams(body).get("password") === PASSWORD)
      return response.writeHead(303, { location: "/account", "set-cookie": "session=ada; HttpOnly" }).end();
    if (url !== "/account") return response.writeHead(404).end("Nothing here.");
    if (headers.cookie === "session=ada") return response.end("<title>Account</title>Balance: 42 crowns");
    response.end(`<title>Log in</title><form method="post">Who are you?<input type="password" name="password" ${FILL}
      onfocus="fetch('/focused')" oninput="fetch('/typed/' + value.length)"></form>`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  const host = `127.0.0.1:${server.address().port}`;
  return {
    url: `http://${host}`,
    network: { allow: [host] },
    requests,
    asked: (path) => until(() => requests.find(({ url }) => url === path)),
  };
}

/** A browser outlives its runtime, so the agent is deleted with the test. */
export async function withDesktop({ definition, ...options } = {}) {
  const started = await withSandbox({
    desktop: true,
    ...options,
    definition: { messaging: {}, ...definition },
  });
  onTestFinished(() => started.agent.delete().catch(() => {}));
  return started;
}

/** The processes on this machine that have something under `dir` mounted, with their command lines. */
export const processesIn = (dir) =>
  readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        if (!readFileSync(`/proc/${pid}/mountinfo`, "utf8").includes(`/${dir.split("/").at(-1)}/`)) return [];
        return {
          pid: Number(pid),
          command: readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " "),
        };
      } catch {
        return [];
      }
    });

export const browsersIn = (dir) =>
  processesIn(dir).filter(({ command }) => /^\S*chromium /.test(command) && !command.includes("--type="));

/** The statuses of a process and its descendants. */
export function familyOf(pid) {
  try {
    const threads = readdirSync(`/proc/${pid}/task`);
    const children = threads.map((thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8"));
    return [
      readFileSync(`/proc/${pid}/status`, "utf8"),
      ...(children.join(" ").match(/\d+/g) ?? []).flatMap(familyOf),
    ];
  } catch {
    return [];
  }
}

/** A worker in a process of its own. `said()` is what it has printed so far. */
export function startWorker(job) {
  const script = "test/sandbox/fixtures/desktop-worker.ts";
  const worker = spawn(process.execPath, [
    "--import",
    "tsx",
    script,
    JSON.stringify({ store: tempDir(), ...job }),
  ]);
  onTestFinished(() => void worker.kill("SIGKILL"));
  let said = "";
  for (const stream of [worker.stdout, worker.stderr]) stream.on("data", (piece) => (said += piece));
  return Object.assign(worker, { said: () => said });
}

/** The files under `dir` that hold `secret`, as it is, as a form sends it, or as Chromium keeps text. */
export function filesWith(dir, secret) {
  const spellings = [secret, encodeURIComponent(secret), Buffer.from(secret, "utf16le")];
  return readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((path) => {
      try {
        const bytes = readFileSync(path);
        return spellings.some((spelling) => bytes.includes(spelling));
      } catch (error) {
        if (error.code !== "ENOENT") throw error;
        return false;
      }
    });
}
