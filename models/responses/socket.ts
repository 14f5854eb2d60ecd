import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import type { Clock } from "../../base/clock.ts";
import { Failure } from "../shared/failure.ts";
import { type JsonObject, parseObject } from "../shared/json.ts";
import { bodyFailure } from "../shared/server-errors.ts";

interface Reading {
  signal: AbortSignal;
  deadline?: { clock: Clock; ms: number };
}

/** A WebSocket to `/responses`, which carries one response at a time. Events wait until they are read. */
export class ResponsesSocket {
  readonly createdAt = Date.now();
  readonly #ws: WebSocket;
  #tcp: Socket | undefined;
  readonly #events: JsonObject[] = [];
  #failure: Failure | undefined;
  #onEvent: (() => void) | undefined;

  constructor(ws: WebSocket) {
    this.#ws = ws;
    const receive = (event: JsonObject | Failure): void => {
      if (this.#failure) return;
      if (event instanceof Failure) this.#failure = event;
      else this.#events.push(event);
      this.#onEvent?.();
    };
    ws.on("upgrade", ({ socket }) => {
      this.#tcp = socket;
    });
    ws.on("open", () => receive({ type: "open" }));
    ws.on("message", (data) =>
      receive(parseObject(String(data)) ?? new Failure("cut", { detail: "an event is not JSON" })),
    );
    ws.on("error", (error) => receive(bodyFailure(error)));
    ws.on("close", (code) =>
      receive(new Failure("cut", { detail: `the WebSocket closed with code ${code}` })),
    );
  }

  /** It is open, and nothing on it is unread. */
  get clean(): boolean {
    return !this.#failure && this.#events.length === 0 && this.#ws.readyState === this.#ws.OPEN;
  }

  /** If the connection has gone, the next read says so. */
  send(event: object): void {
    this.#ws.send(JSON.stringify(event));
  }

  /**
   * Gives `take` each event until it returns true. Rejects with a `Failure`, with what `take` throws, or
   * with the signal's reason, and never closes the socket.
   */
  read({ signal, deadline }: Reading, take: (event: JsonObject) => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const end = (settle: () => void): void => {
        this.#onEvent = undefined;
        cancel?.();
        signal.removeEventListener("abort", abort);
        settle();
      };
      const abort = (): void => end(() => reject(signal.reason));
      const cancel = deadline?.clock.after(deadline.ms, () =>
        end(() => reject(new Failure("silent", { detail: `nothing came for ${deadline.ms} ms` }))),
      );
      const drain = (): void => {
        try {
          // `take` may abort the call, and the events after that belong to the next reader.
          while (!signal.aborted && this.#events.length > 0) {
            if (take(this.#events.shift() as JsonObject)) {
              end(resolve);
              return;
            }
          }
          if (this.#failure) throw this.#failure;
        } catch (thrown) {
          end(() => reject(thrown));
        }
      };
      signal.addEventListener("abort", abort);
      this.#onEvent = drain;
      drain();
    });
  }

  keepProcessAlive(keep: boolean): void {
    this.#tcp?.[keep ? "ref" : "unref"]();
  }

  /** At once, with no closing handshake. That also stops the response, and drops any steer that is queued. */
  close(): void {
    this.#ws.terminate();
  }
}
