import { type IncomingMessage, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { Served } from "../serving.ts";
import { Session } from "./session.ts";

/** Accepts WebSockets on `/v1/responses`. Returns the set of those that are open. */
export function acceptSockets(server: Server, served: Served): ReadonlySet<Duplex> {
  const open = new Set<Duplex>();
  server.on("upgrade", async (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    open.add(socket);
    socket.on("close", () => open.delete(socket)).on("error", () => socket.destroy());
    // An optional peer: a server that is never asked for a WebSocket works without it.
    const ws = await import("ws").catch(() => undefined);
    const known = request.url?.split("?")[0] === "/v1/responses";
    const status = !known
      ? 404
      : request.headers.authorization !== `Bearer ${served.apiKey}`
        ? 401
        : ws
          ? 101
          : 501;
    if (ws && status === 101) {
      new ws.WebSocketServer({ noServer: true }).handleUpgrade(
        request,
        socket,
        head,
        (client) => new Session(client, served),
      );
    } else {
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\n\r\n`, () =>
        socket.destroy(),
      );
    }
  });
  return open;
}
