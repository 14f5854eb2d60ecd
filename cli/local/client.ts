import { type IncomingMessage, request } from "node:http";
import { createInterface } from "node:readline";
import type { Envelope, SendOptions } from "../../actors/index.ts";
import type { Address } from "../../base/address.ts";
import type { Delta, Output } from "../../machines/output.ts";
import { CommandError, stoppedError } from "../failure.ts";
import { HOST, readCard } from "./card.ts";
import type { CommandHandle, Method, Reply } from "./server.ts";

interface Call {
  method: Method;
  event?: unknown;
  options?: object | undefined;
  signal?: AbortSignal | undefined;
}

/** A handle to an agent of the `safepoint serve` that has this folder. What it sends must have a JSON form. */
export function localHandle(dir: string, address: Address): CommandHandle {
  const remedy = "Start one with: safepoint serve <module>";
  const notRunning = new CommandError("not_running", `A server is not running in ${dir}. ${remedy}`);
  const card = readCard(dir);
  if (!card) throw notRunning;
  const server = { host: HOST, port: card.port, headers: { authorization: `Bearer ${card.token}` } };
  let previous: Promise<unknown> = Promise.resolve();

  /** Each call waits until the server has begun the one before, so that calls keep their order. */
  function begin({ signal, ...call }: Call): Promise<IncomingMessage> {
    const post = (): Promise<IncomingMessage> =>
      new Promise((resolve, reject) => {
        request({ ...server, method: "POST", agent: false, signal }, (response) =>
          response.statusCode === 200 ? resolve(response) : reject(notRunning),
        )
          .on("error", () => reject(notRunning))
          .end(JSON.stringify({ ...address, ...call }));
      });
    const begun = previous.then(post);
    previous = begun.catch(() => {});
    return begun;
  }

  async function one<Value>(call: Call): Promise<Value> {
    for await (const value of valuesIn<Value>(begin(call), call.signal)) return value;
    throw call.signal?.aborted ? call.signal.reason : stoppedError();
  }

  return {
    address,
    send: (event, options) => one({ method: "send", event, options }),
    interrupt: (event, options) => one({ method: "interrupt", event, options }),
    ask: <Result>(
      event: string | Envelope,
      { signal, ...options }: SendOptions & { signal?: AbortSignal } = {},
    ) => one<Result>({ method: "ask", event, options, signal }),
    status: () => one({ method: "status" }),
    history: (options) => one({ method: "history", options }),
    outputs: ({ signal, ...options } = {}) =>
      valuesIn<Output | Delta>(begin({ method: "outputs", options, signal }), signal),
  };
}

/** Ends quietly when the signal aborts or the server stops, even in the middle of a line. */
async function* valuesIn<Value>(
  begun: Promise<IncomingMessage>,
  signal?: AbortSignal,
): AsyncGenerator<Value> {
  let response: IncomingMessage | undefined;
  try {
    response = await begun;
    if (response.destroyed) return;
    for await (const line of createInterface({ input: response })) {
      const reply: Reply = JSON.parse(line);
      if ("error" in reply) throw new CommandError(reply.error.code, reply.error.message);
      yield reply.value as Value;
    }
  } catch (error) {
    if (error instanceof CommandError && !signal?.aborted) throw error;
  } finally {
    response?.destroy();
  }
}
