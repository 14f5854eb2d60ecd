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
}

const PORT = 3128;
const SOCKET = "/run/proxy.sock";
const CONNECTIONS = 256;
/** A program that tries ever new hosts must not fill the worker's memory, or its disk. */
const LOGGED_DESTINATIONS = 10_000;

/** Programs know proxies by a port. The sandbox has a loopback of its own, and this joins it to the socket. */
const BRIDGE = `
command -v socat >/dev/null || { echo "The network needs socat. Run: apt install socat" >&2; exit 1; }
socat -t 3600 TCP-LISTEN:${PORT},bind=127.0.0.1,backlog=128,fork UNIX-CONNECT:${SOCKET} </dev/null &>/dev/null &
until [[ $(</proc/net/sockstat) == *"TCP: inuse 1 "* ]]; do kill -0 $! || exit; sleep 0.001; done
`;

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

  const url = `http://127.0.0.1:${PORT}`;
  // A server that the program starts is its own, unless the list says that this name means the host's.
  const own = ["localhost", "127.0.0.1"].filter((name) => !options.rules.some(({ host }) => host === name));
  const env = Object.entries({ http_proxy: url, https_proxy: url, no_proxy: own.join() });
  return {
    script: BRIDGE,
    env: {
      ...Object.fromEntries([...env, ...env.map(([name, value]) => [name.toUpperCase(), value])]),
      NODE_USE_ENV_PROXY: "1",
    },
    mounts: [{ source, target: SOCKET }],
    close,
  };
}

function guard(sandbox: Sandbox, options: GatewayOptions): PrepareRequestFunction {
  const { rules, upstream, resolve = (host) => lookup(host, { all: true }) } = options;
  // The global agent would reuse a connection that was made for someone else, to an address that we never judged.
  const httpAgent = new Agent();
  const logged = new Set<string>();
  return async ({ hostname, port }) => {
    const host = hostOf(hostname);
    const verdict = await judge({ host, port }, { rules, resolve });
    const allowed = "addresses" in verdict;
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
