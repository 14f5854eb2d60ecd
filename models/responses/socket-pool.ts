import type { ModelRequest } from "../../actors/index.ts";
import { importPeer } from "../shared/peers.ts";
import type { ApiClient } from "../shared/secrets.ts";
import { ResponsesSocket } from "./socket.ts";

const HANDSHAKE_MS = 10_000;
/** After a socket fails to open, how long turns go over HTTP before another is tried. */
const REST_MS = 60_000;
const IDLE_MS = 30_000;
/** OpenAI ends a connection after an hour, and a response needs time to finish. */
const OLDEST_MS = 30 * 60_000;

/** Opens sockets with a client's address and credentials, and keeps the idle ones for a while. */
export class SocketPool {
  readonly #client: ApiClient;
  readonly #idle = new Map<ResponsesSocket, NodeJS.Timeout>();
  #restsUntil = -Infinity;

  constructor(client: ApiClient) {
    this.#client = client;
  }

  /** Resolves to nothing if no socket can be opened. A request over HTTP will then work, or say why not. */
  async take({ signal, clock }: ModelRequest): Promise<ResponsesSocket | undefined> {
    for (const [socket, timer] of this.#idle) {
      this.#idle.delete(socket);
      clearTimeout(timer);
      if (socket.clean && Date.now() - socket.createdAt < OLDEST_MS) {
        socket.keepProcessAlive(true);
        return socket;
      }
      socket.close();
    }
    if (clock.now() < this.#restsUntil) return undefined;
    const { WebSocket } = await importPeer("ws");
    let socket: ResponsesSocket | undefined;
    try {
      // The package's own socket class would come from our copy of it, which need not be the client's.
      const { url, req } = await this.#client.buildRequest({ method: "get", path: "/responses" });
      signal.throwIfAborted();
      const headers = Object.fromEntries(req.headers);
      socket = new ResponsesSocket(
        new WebSocket(url.replace(/^http/i, "ws"), { headers, perMessageDeflate: false }),
      );
      await socket.read({ signal, deadline: { clock, ms: HANDSHAKE_MS } }, () => true);
      return socket;
    } catch {
      socket?.close();
      signal.throwIfAborted();
      this.#restsUntil = clock.now() + REST_MS;
      return undefined;
    }
  }

  /** For a socket whose response has ended. */
  giveBack(socket: ResponsesSocket): void {
    socket.keepProcessAlive(false);
    // Not on the agents' clock, whose timers keep the process alive.
    const timer = setTimeout(() => {
      this.#idle.delete(socket);
      socket.close();
    }, IDLE_MS);
    this.#idle.set(socket, timer.unref());
  }
}
