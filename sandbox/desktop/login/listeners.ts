import { createHash } from "node:crypto";
import { once } from "node:events";
import type { Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import type { Login } from "./login.ts";
import { loadLoginServer } from "./peers.ts";
import type { Logins } from "./server.ts";

/** Time for the last answers to leave, before their connections are cut. */
const LAST_ANSWER_MS = 2000;
const RETRY_MS = 2000;
/** They lie above those that Linux hands out. */
const DEFAULT_PORTS = { first: 61_000, count: 4000, tried: 32 };

export interface Place {
  host: string;
  /** 0: one that follows from `dir`. */
  port: number;
  /** Where people reach it. Default: where it listens. */
  publicUrl?: string | undefined;
  /** The folder of the sandboxes. */
  dir: string;
}

interface Listener {
  server: Server;
  port: number;
  logins: Logins;
}

/** By host and first port. A listener outlasts its logins, so that their links can say that they are dead. */
const listeners = new Map<string, Promise<Listener>>();
let workers = 0;

/**
 * Serves the page until `signal` aborts, for the links of earlier runs. It never rejects: a login says what is wrong.
 * A port that is taken is tried again, since the worker that this one replaces may still have it.
 */
export async function servePage(place: Place, signal: AbortSignal): Promise<void> {
  workers++;
  signal.addEventListener("abort", () => {
    if (--workers === 0) for (const key of listeners.keys()) closeUnused(key).catch(() => {});
  });
  async function attempt(): Promise<void> {
    if (signal.aborted) return;
    await listenerAt(place).catch(({ cause }) => {
      if (cause?.code === "EADDRINUSE") setTimeout(attempt, RETRY_MS).unref();
    });
  }
  await attempt();
}

/** Resolves with a function that serves a login until its outcome, and returns its link. */
export async function openPage(place: Place): Promise<(login: Login) => string> {
  const { port, logins } = await listenerAt(place);
  return (login) => {
    const link = new URL(place.publicUrl ?? `http://${addressOf(place.host, port)}`);
    logins.set(login, link.origin);
    void login.outcome.then(() => logins.delete(login));
    // The page's own URLs are relative, so that a reverse proxy can put it under a path.
    link.pathname = link.pathname.replace(/\/?$/, "/");
    link.hash = login.token;
    return link.href;
  };
}

const addressOf = (host: string, port = 0): string => `${isIPv6(host) ? `[${host}]` : host}:${port}`;

/** The default ones are the same after a restart, so that old links still lead here. */
function portsOf({ port, dir }: Place): number[] {
  if (port > 0) return [port];
  const { first, count, tried } = DEFAULT_PORTS;
  const start = first + (createHash("sha256").update(dir).digest().readUInt32BE() % count);
  return Array.from({ length: tried }, (_, index) => start + index);
}

function listenerAt(place: Place): Promise<Listener> {
  const ports = portsOf(place);
  const key = addressOf(place.host, ports[0]);
  const listener = listeners.get(key) ?? listen(place.host, ports);
  listeners.set(key, listener);
  listener.catch(() => listeners.delete(key));
  return listener;
}

async function listen(host: string, ports: readonly number[]): Promise<Listener> {
  const logins: Logins = new Map();
  const server = (await loadLoginServer())(logins);
  // The page keeps no process alive, and running out of files to accept with ends none.
  server.unref().on("connection", (socket) => socket.unref());
  server.on("error", () => {});
  let cause: unknown;
  for (const port of ports) {
    try {
      await once(server.listen({ host, port }), "listening");
      return { server, logins, port: (server.address() as AddressInfo).port };
    } catch (error) {
      cause = error;
    }
  }
  const problem = `The login page cannot be served on ${addressOf(host, ports[0])} (${Object(cause).code}).`;
  throw new Error(`${problem} Give each worker a free desktop.login.port.`, { cause });
}

async function closeUnused(key: string): Promise<void> {
  const listener = await listeners.get(key);
  if (!listener) return;
  const { server, logins } = listener;
  await Promise.all([...logins.keys()].map(({ outcome }) => outcome));
  if (workers > 0 || logins.size > 0 || !server.listening) return;
  listeners.delete(key);
  server.close();
  setTimeout(() => server.closeAllConnections(), LAST_ANSWER_MS).unref();
}
