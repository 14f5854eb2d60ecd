import { type IncomingMessage, request } from "node:http";
import { pipeline } from "node:stream/promises";
import type { Envelope, SendOptions } from "../../actors/index.ts";
import type { Address } from "../../base/address.ts";
import type { Delta, Output } from "../../machines/output.ts";
import { CommandError, notRunningError, stoppedError } from "../failure.ts";
import { readJsonLines, toJsonLine } from "../json-lines.ts";
import type { CommandHandle, CommandRuntime, Method, Reply } from "./protocol.ts";
import { HOST, readServerFile } from "./server-file.ts";

interface Call extends Partial<Address> {
  method: Method;
  event?: unknown;
  options?: object | undefined;
  signal?: AbortSignal | undefined;
  /** More lines of the request. */
  records?: Iterable<unknown> | AsyncIterable<unknown>;
}

/** The runtime of the process that has this folder open. What it is sent must have a JSON form. */
export function localRuntime(dir: string): CommandRuntime {
  const notRunning = notRunningError(dir);
  const info = readServerFile(dir);
  if (!info) throw notRunning;
  const server = { host: HOST, port: info.port, headers: { authorization: `Bearer ${info.token}` } };
  let previous: Promise<unknown> = Promise.resolve();

  /** Each call waits until the server has begun the one before, so that calls keep their order. */
  function begin({ signal, records = [], ...call }: Call): Promise<IncomingMessage> {
    const post = (): Promise<IncomingMessage> =>
      new Promise((resolve, reject) => {
        const sending = request({ ...server, method: "POST", agent: false, signal }, (response) =>
          response.statusCode === 200 ? resolve(response) : reject(notRunning),
        ).on("error", () => reject(notRunning));
        pipeline(async function* () {
          yield toJsonLine(call);
          for await (const record of records) yield toJsonLine(record);
        }, sending).catch(() => reject(notRunning));
      });
    const begun = previous.then(post);
    previous = begun.catch(() => {});
    return begun;
  }

  async function one<Value>(call: Call): Promise<Value> {
    for await (const value of valuesIn<Value>(begin(call), call.signal)) return value;
    throw call.signal?.aborted ? call.signal.reason : stoppedError();
  }

  function agent(kind: string, name: string): CommandHandle {
    const address = { kind, name };
    const calling =
      (method: Method) =>
      <Value>(options?: object) =>
        one<Value>({ ...address, method, options });
    return {
      address,
      send: (event, options) => one({ ...address, method: "send", event, options }),
      interrupt: (event, options) => one({ ...address, method: "interrupt", event, options }),
      ask: <Result>(
        event: string | Envelope,
        { signal, ...options }: SendOptions & { signal?: AbortSignal } = {},
      ) => one<Result>({ ...address, method: "ask", event, options, signal }),
      outputs: ({ signal, ...options } = {}) =>
        valuesIn<Output | Delta>(begin({ ...address, method: "outputs", options, signal }), signal),
      export: () => valuesIn(begin({ ...address, method: "export" })),
      status: calling("status"),
      history: calling("history"),
      inbox: calling("inbox"),
      mark: calling("mark"),
      answer: calling("answer"),
      approve: calling("approve"),
      resume: calling("resume"),
      reset: calling("reset"),
      delete: calling("delete"),
    };
  }

  return {
    agent,
    find: (options) => one({ method: "find", options }),
    health: (options) => one({ method: "health", options }),
    export: (options) => valuesIn(begin({ method: "export", options })),
    async import(given) {
      const unreadable = new AbortController();
      async function* records(): AsyncGenerator<unknown> {
        try {
          yield* given;
        } catch (error) {
          unreadable.abort(error);
        }
      }
      return one({ method: "import", records: records(), signal: unreadable.signal });
    },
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
    for await (const reply of readJsonLines(response) as AsyncIterable<Reply>) {
      if ("error" in reply) throw new CommandError(reply.error.code, reply.error.message);
      yield reply.value as Value;
    }
  } catch (error) {
    if (error instanceof CommandError && !signal?.aborted) throw error;
  } finally {
    response?.destroy();
  }
}
