import { createServer, type Server } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { WebSocketServer } from "ws";
import type { Login } from "./login.ts";
import { type Admit, passSchema, routes } from "./routes.ts";

/** Those that are pending, each with the origin of its page. */
export type Logins = Map<Login, string>;

/** Makes the server of the page and its socket, which does not listen yet. */
export type LoginServer = (logins: Logins) => Server;

export const loginServer =
  (noVnc: string): LoginServer =>
  (logins) => {
    const admit: Admit = (pass, origin) =>
      [...logins].find(([login, own]) => own === origin && login.standingOf(pass) !== "none")?.[0];
    const server = createServer(
      getRequestListener(routes({ noVnc, admit }).fetch, { overrideGlobalObjects: false }),
    );
    const sockets = new WebSocketServer({ noServer: true, maxPayload: 2 ** 16 });

    return server.on("upgrade", (request, socket, head) => {
      socket.on("error", () => {});
      // A page can set no other header on a socket, and a URL would get into a proxy's log.
      const [token, key] = request.headers["sec-websocket-protocol"]?.split(".") ?? [];
      const { data: pass } = passSchema.safeParse({ token, key });
      const login = pass && admit(pass, request.headers.origin);
      if (pass && login?.standingOf(pass) === "in-control")
        sockets.handleUpgrade(request, socket, head, (viewer) => login.show(viewer.on("error", () => {})));
      else socket.end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n", () => socket.destroy());
    });
  };
