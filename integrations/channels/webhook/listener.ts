import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { withDeadline } from "../../../base/clock.ts";
import { messageOf, SafepointError } from "../../../base/error.ts";
import { notFound, unavailable } from "./receiver.ts";

type Handler = (request: Request) => Promise<Response>;

interface Listener {
  server: Server;
  listening: Promise<unknown>;
  /** A path stays here, with no handler, while its channel is stopped: senders retry after a 503. */
  routes: Map<string, Handler | undefined>;
}

const REQUEST_MS = 30_000;
const CLOSE_MS = 1000;

/** The channels of one process share a server for each host and port. */
const listeners = new Map<string | symbol, Listener>();

/** Serves one path. The server closes with its last path. */
export async function serve(
  { host, port, path }: { host: string; port: number; path: string },
  handler: Handler,
): Promise<{ url: string; close(): Promise<void> }> {
  const key = port === 0 ? Symbol() : `${host}:${port}`;
  const listener = listeners.get(key) ?? listen(host, port);
  const { server, routes, listening } = listener;
  if (routes.get(path)) {
    const problem = `Two webhook channels have the path ${path} on port ${port}. Give each its own.`;
    throw new SafepointError("invalid_config", problem);
  }
  listeners.set(key, listener);
  routes.set(path, handler);

  async function close(): Promise<void> {
    routes.set(path, undefined);
    if ([...routes.values()].some(Boolean)) return;
    listeners.delete(key);
    const closed = new Promise((resolve) => server.close(resolve));
    await withDeadline(closed, { ms: CLOSE_MS, onDeadline: () => server.closeAllConnections() });
  }

  try {
    await listening;
  } catch (cause) {
    await close();
    const problem = `A webhook channel cannot listen on ${host}:${port} (${messageOf(cause)}).`;
    const remedy = "Choose another port or host, or leave out port and mount the channel's fetch.";
    throw new SafepointError("invalid_config", `${problem} ${remedy}`, { cause });
  }
  const bound = server.address() as AddressInfo;
  return { url: `http://${host.includes(":") ? `[${host}]` : host}:${bound.port}${path}`, close };
}

function listen(host: string, port: number): Listener {
  const routes: Listener["routes"] = new Map();
  const route = (request: Request) => {
    const { pathname } = new URL(request.url);
    return routes.get(pathname)?.(request) ?? (routes.has(pathname) ? unavailable() : notFound());
  };
  const server = createServer(
    { requestTimeout: REQUEST_MS, headersTimeout: REQUEST_MS },
    // By default it would replace the host program's global Request and Response.
    getRequestListener(route, { overrideGlobalObjects: false }),
  );
  return { server, routes, listening: once(server.listen(port, host), "listening") };
}
