import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { compiled } from "./compiled.ts";
import { tempDir, until } from "./harness.ts";
import { needs, withSandbox } from "./sandbox.ts";

export const needsDesktop = (title) =>
  needs(title, "bwrap", "Xvfb", "chromium", "matchbox-window-manager", "xdotool", "scrot", "x11vnc", "socat");

export const PASSWORD = "Tr0ub4dor&3_<horse>";

/** Each page's one control fills the window, so a click at this point meets it. */
export const MIDDLE = { x: 640, y: 400 };
export const FILL = 'style="position:fixed;inset:0;width:100%;height:100%;font-size:40px"';

/**
 * A site with a login, whose cookie ends with the browser's session. `/enter` gives it with no password. `pages` are
 * more of the site, by their paths.
 */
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
    if (url === "/enter") return response.writeHead(200, { "set-cookie": "session=ada" }).end("In.");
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
  const views = () => requests.filter(({ url }) => url === "/account").length;
  return {
    url: `http://${host}`,
    network: { allow: [host] },
    requests,
    asked: (path) => until(() => requests.find(({ url }) => url === path)),
    /** The form, its POST and the redirect make three. By the last, the browser has the cookie. */
    loggedIn: () => until(() => views() === 3),
    views,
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

/** A desktop that may reach a site with these `pages`, and nothing else. `open` takes a path of that site. */
export async function withSite({ pages, ...options } = {}) {
  const site = await startSite(pages);
  const started = await withDesktop({ network: site.network, ...options });
  return { ...started, site, open: (path) => started.use("open_url", { url: site.url + path }) };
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
          parent: Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]),
          command: readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " "),
        };
      } catch {
        return [];
      }
    });

export const allEndedIn = (dir) => until(() => processesIn(dir).length === 0);

/** Chromium's main process. */
export const CHROMIUM = /^\S*chromium (?!.*--type=)/s;

/** Those whose command line matches, less their forks: a child has its parent's until it runs a program. */
export function programsIn(dir, pattern) {
  const matches = processesIn(dir).filter(({ command }) => pattern.test(command));
  return matches.filter(({ parent }) => !matches.some(({ pid }) => pid === parent));
}

export const signalIn = (dir, pattern, signal) => process.kill(programsIn(dir, pattern)[0].pid, signal);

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
export async function startWorker(job) {
  const script = await compiled("test/integrations/sandbox/fixtures/desktop-worker.ts");
  const worker = spawn(process.execPath, [script, JSON.stringify({ store: tempDir(), ...job })]);
  onTestFinished(() => void worker.kill("SIGKILL"));
  let said = "";
  for (const stream of [worker.stdout, worker.stderr]) stream.on("data", (piece) => (said += piece));
  return Object.assign(worker, { said: () => said });
}

export const LINK = /http\S+#\S+/;

/** Resolves once the worker's agent has opened `url`, and sent its person the link for a login. */
export async function startLoginWorker(options, url = "/workspace/") {
  const worker = await startWorker({ options, url, login: true });
  const [link] = await until(() => LINK.exec(worker.said()));
  return Object.assign(worker, { link });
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
