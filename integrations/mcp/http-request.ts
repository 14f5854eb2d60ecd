import { setMaxListeners } from "node:events";
import { request as plainRequest } from "node:http";
import { request as secureRequest } from "node:https";
import { Readable } from "node:stream";
import { MESSAGE_BYTES, Undelivered } from "./link.ts";

export interface Exchange {
  response: Response;
  /** Resolves when no more of the body will come, for whatever reason. */
  ended: Promise<void>;
}

/**
 * In place of `fetch`, which gives up on a response that is silent for five minutes, and does not say whether a
 * request that failed had left. It follows no redirect.
 */
export function httpRequest(url: URL, init: RequestInit): Promise<Exchange> {
  const { signal } = init;
  const secure = url.protocol === "https:";
  const headers = Object.fromEntries(new Headers(init.headers));
  return new Promise((resolve, reject) => {
    const request = (secure ? secureRequest : plainRequest)(url, { method: init.method, headers });
    // Given the signal itself, Node would end a socket that has gone back to the pool.
    const abort = (): void => void request.destroy(new Error("The request was aborted."));
    if (signal) {
      setMaxListeners(0, signal);
      signal.addEventListener("abort", abort);
      request.on("close", () => signal.removeEventListener("abort", abort));
    }
    let connected = false;
    request.on("socket", (socket) => {
      // Nothing else would notice a host that vanishes during a silent call.
      socket.setKeepAlive(true, 30_000);
      connected = request.reusedSocket || !socket.connecting;
      if (connected) return;
      socket.once(secure ? "secureConnect" : "connect", () => {
        connected = true;
      });
    });
    request.on("error", (error: NodeJS.ErrnoException) =>
      reject(connected ? error : new Undelivered(error.message || error.code)),
    );
    request.on("response", (incoming) => {
      try {
        const { statusCode: status = 0, headersDistinct } = incoming;
        const ended = new Promise<void>((end) => incoming.on("close", end));
        const fields = Object.entries(headersDistinct).map(([key, values = []]) => [key, values.join(", ")]);
        const empty = [204, 205, 304].includes(status);
        if (empty) incoming.resume();
        const body = empty ? null : Readable.toWeb(incoming).pipeThrough(limit(MESSAGE_BYTES));
        resolve({ response: new Response(body, { status, headers: fields }), ended });
      } catch (error) {
        request.destroy();
        reject(error);
      }
    });
    if (signal?.aborted) abort();
    else request.end(init.body ?? undefined);
  });
}

function limit(maxBytes: number): TransformStream<Uint8Array, Uint8Array> {
  let bytes = 0;
  return new TransformStream({
    transform(chunk, controller) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`The response is longer than ${maxBytes} bytes.`);
      controller.enqueue(chunk);
    },
  });
}
