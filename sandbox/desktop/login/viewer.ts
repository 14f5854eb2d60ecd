import type { WebSocket } from "ws";
import { withDeadline } from "../../../base/clock.ts";
import type { Running } from "../../isolation/isolation.ts";

/** The page knows these too. After any other it connects again. */
export const CLOSE_CODES = { over: 4000, replaced: 4001 };

const LEAVE_MS = 3000;
/** Reverse proxies drop a socket that is silent for a minute, as it is while a person looks for their password. */
const PING_MS = 20_000;

export interface Viewer {
  /** Nothing more passes either way from this call on. Resolves once the VNC server has ended. */
  close(code: number): Promise<void>;
}

/** Joins a person's socket to a VNC server. When either ends, so does the other. */
export function showTo(socket: WebSocket, server: Running): Viewer {
  const { stdin, stdout } = server;
  const pings = setInterval(() => socket.ping(), PING_MS).unref();
  const toServer = (data: Buffer): void => {
    if (!stdin.write(data)) socket.pause();
  };
  const toPerson = (data: Buffer): void => {
    stdout.pause();
    socket.send(data, () => stdout.resume());
  };
  async function close(code: number): Promise<void> {
    clearInterval(pings);
    socket.off("message", toServer).resume();
    socket.close(code);
    stdout.off("data", toPerson).resume();
    stdin.end();
    await withDeadline(server.ended, { ms: LEAVE_MS, onDeadline: server.kill });
  }
  socket.on("message", toServer).on("close", () => close(1000));
  stdin.on("drain", () => socket.resume());
  stdout.on("data", toPerson);
  void server.ended.then(() => close(1011));
  if (socket.readyState !== socket.OPEN) void close(1000);
  return { close };
}
