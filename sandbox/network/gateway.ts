import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { Agent } from "node:http";
import type { LookupFunction, Socket } from "node:net";
import { join } from "node:path";
import { type PrepareRequestFunction, RequestError, Server } from "proxy-chain";
import type { Program } from "../isolation/isolation.ts";
import type { Sandbox } from "../sandbox.ts";
import { hostOf, type Rule } from "./allow-list.ts";
import { judge, type Resolve } from "./destination.ts";
import { OWN_NAME, routeToOwnServer } from "./own-server.ts";
import { makeSocketFolder } from "./socket-folder.ts";

/** A proxy for one program, with what that program needs to reach it. `script` goes before the program's own. */
export interface Gateway extends Pick<Program, "script" | "env" | "mounts"> {
  /** It never rejects. */
  close(): Promise<void>;
}

export interface GatewayOptions {
  rules: readonly Rule[];
  /** The URL of a proxy that all connections go on through. The sandbox never sees it. */
  upstream?: string | undefined;
  resolve?: Resolve;
  /** The program holds cookies that the sandbox's own servers must not get. */
  keepsLogins?: boolean;
}

const PORT = 3128;
const SOCKET = "/run/proxy.sock";
const CONNECTIONS = 256;
/** A program that tries ever new hosts must not fill the worker's memory, or its disk. */
const LOGGED_DESTINATIONS = 10_000;

/** The names of the sandbox's loopback, as `no_proxy` takes them. */
const LOOPBACK = ["localhost", ".localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox", OWN_NAME];

/**
 * Programs know proxies by a port, and this joins one to the socket. If another program on the same loopback has the
 * usual port, the kernel picks a free one. socat logs which, and goes on when nothing reads its log any more.
 */
const BRIDGE = `
command -v socat >/dev/null || { echo "The network needs socat. Run: apt install socat" >&2; exit 1; }
bridge() {
  while read -r said; do [[ $said == *" listening on "* ]] && return; done < <(
    exec socat -d -d -t 3600 TCP4-LISTEN:$1,bind=127.0.0.1,reuseaddr,backlog=128,fork UNIX-CONNECT:${SOCKET} \\
      2>&1 </dev/null >/dev/null
  )
  return 1
}
bridge ${PORT} || bridge 0 || { echo "socat could not listen for the proxy." >&2; exit 1; }
export {http_proxy,https_proxy,HTTP_PROXY,HTTPS_PROXY}="http://127.0.0.1:\${said##*:}"
`;

const covers = (name: string, host: string): boolean =>
  name.startsWith(".") ? `.${host}`.endsWith(name) : host === name;

/** The names of the loopback that must go through the proxy, since on some port the list says they mean the host's. */
const proxiedNames = (rules: readonly Rule[]): string[] =>
  LOOPBACK.filter((name) => rules.some(({ host }) => covers(name, host)));

/** The proxy listens on a socket that only this program has, so it needs no port and no password. */
export async function openGateway(sandbox: Sandbox, options: GatewayOptions): Promise<Gateway> {
  const proxy = new Server({ prepareRequestFunction: guard(sandbox, options) });
  const { server } = proxy;
  server.maxConnections = CONNECTIONS;
  server.prependListener("connection", (socket: Socket) => {
    // proxy-chain drops a connection that has no remote address.
    Object.defineProperty(socket.unref(), "remoteAddress", { value: "sandbox" });
  });
  const folder = await makeSocketFolder();
  const source = join(folder, "socket");
  const close = async (): Promise<void> => {
    await Promise.allSettled([proxy.close(true), rm(folder, { recursive: true, force: true })]);
  };
  try {
    await once(server.listen(source).unref(), "listening");
    await sandbox.give(source);
  } catch (error) {
    await close();
    throw error;
  }

  const proxied = proxiedNames(options.rules);
  const direct = LOOPBACK.filter((name) => !proxied.includes(name)).join();
  return {
    script: BRIDGE,
    env: { no_proxy: direct, NO_PROXY: direct, NODE_USE_ENV_PROXY: "1" },
    mounts: [{ source, target: SOCKET }],
    close,
  };
}

function guard(sandbox: Sandbox, options: GatewayOptions): PrepareRequestFunction {
  const { rules, upstream, keepsLogins, resolve = (host) => lookup(host, { all: true }) } = options;
  // The global agent would reuse a connection that was made for someone else, to an address that we never judged.
  const httpAgent = new Agent();
  const logged = new Set<string>();
  const proxied = proxiedNames(rules);
  return async ({ hostname, port, request }) => {
    const host = hostOf(hostname);
    const verdict = await judge({ host, port }, { rules, resolve });
    const allowed = "addresses" in verdict;
    if (!allowed && proxied.some((name) => covers(name, host))) {
      const route = await routeToOwnServer(sandbox, { host, port, request, keepsLogins });
      if (route) return route;
    }
    const key = `${host}:${port} ${allowed}`;
    if (!logged.has(key)) {
      if (logged.size >= LOGGED_DESTINATIONS) throw new RequestError("Too many different hosts.", 403);
      logged.add(key);
      // Only the host: a path or a query may hold a password.
      await sandbox.audit({ action: "network", host, port, allowed });
    }
    if (!allowed) throw new RequestError(verdict.refusal, 403);
    if (upstream) return { upstreamProxyUrl: upstream, httpAgent };
    const [first] = verdict.addresses;
    if (!first) throw new RequestError(`${host} was not found.`, 502);
    // A second lookup could give another answer.
    const pinned: LookupFunction = (_, { all }, done) =>
      all ? done(null, verdict.addresses) : done(null, first.address, first.family);
    return { httpAgent, dnsLookup: pinned as never };
  };
}
