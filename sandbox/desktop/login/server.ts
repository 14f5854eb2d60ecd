import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { WebSocketServer } from "ws";
import type { Login } from "./login.ts";
import { type Admit, passSchema, routes } from "./routes.ts";

/** Time for the answer to "Done" to leave, before its connection is cut. */
const LAST_ANSWER_MS = 2000;

interface Place {
  host: string;
  /** 0: any that is free. */
  port: number;
  /** Where people reach it. Default: where it listens. */
  publicUrl?: string | undefined;
}

/** Serves a login until its outcome, and resolves with its link. */
export type LoginServer = (login: Login, place: Place) => Promise<string>;

interface Listener {
  server: Server;
  listening: Promise<unknown>;
  /** Each with the origin of its page, once that is known. */
  logins: Map<Login, string | undefined>;
}

/** Logins share a listener, which is open only while one of them is pending. */
const listeners = new Map<string, Listener>();

export const loginServer =
  (noVnc: string): LoginServer =>
  async (login, { host, port, publicUrl }) => {
    const address = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const listener = listeners.get(address) ?? listen({ host, port }, noVnc);
    const { server, listening, logins } = listener;
    listeners.set(address, listener);
    logins.set(login, undefined);
    void Promise.allSettled([listening, login.outcome]).then(() => {
      logins.delete(login);
      if (logins.size > 0) return;
      listeners.delete(address);
      server.close();
      setTimeout(() => server.closeAllConnections(), LAST_ANSWER_MS).unref();
    });
    await listening.catch((cause: NodeJS.ErrnoException) => {
      const remedy = "Give each worker a free desktop.login.port.";
      throw new Error(`The login page cannot be served on ${address} (${cause.code}). ${remedy}`, { cause });
    });
    const bound = (server.address() as AddressInfo).port;
    const link = new URL(publicUrl ?? `http://${address.replace(/\d+$/, `${bound}`)}`);
    logins.set(login, link.origin);
    // The page's own URLs are relative, so that a reverse proxy can put it under a path.
    link.pathname = link.pathname.replace(/\/?$/, "/");
    link.hash = login.token;
    return link.href;
  };

function listen(place: Place, noVnc: string): Listener {
  const logins: Listener["logins"] = new Map();
  const admit: Admit = (pass, origin) =>
    [...logins].find(([login, own]) => own && own === origin && login.standingOf(pass) !== "none")?.[0];
  const server = createServer(
    getRequestListener(routes({ noVnc, admit }).fetch, { overrideGlobalObjects: false }),
  );
  const sockets = new WebSocketServer({ noServer: true, maxPayload: 2 ** 16 });

  server.on("upgrade", (request, socket, head) => {
    socket.on("error", () => {});
    // A page can set no other header on a socket, and a URL would get into a proxy's log.
    const [token, key] = request.headers["sec-websocket-protocol"]?.split(".") ?? [];
    const { data: pass } = passSchema.safeParse({ token, key });
    const login = pass && admit(pass, request.headers.origin);
    if (pass && login?.standingOf(pass) === "in-control")
      sockets.handleUpgrade(request, socket, head, (viewer) => login.show(viewer.on("error", () => {})));
    else socket.end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n", () => socket.destroy());
  });
  const listening = once(server.listen(place), "listening");
  // Running out of files to accept with must not end the worker.
  server.on("error", () => {});
  return { server, listening, logins };
}
