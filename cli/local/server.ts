import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { finished, pipeline } from "node:stream/promises";
import type { z } from "zod";
import { isSameSecret } from "../../base/masking/same-secret.ts";
import { readRequest } from "../../base/validation.ts";
import { failureOf } from "../failure.ts";
import { readJsonLines, toJsonLine } from "../json-lines.ts";
import { type CommandRuntime, callSchema } from "./protocol.ts";
import { HOST, writeServerFile } from "./server-file.ts";

/**
 * Offers a runtime's handles to this user's other processes, since a bus on disk belongs to one.
 * A response's headers say that the handle's method has been called. Returns a function that stops it.
 */
export async function offerLocally(runtime: CommandRuntime, dir: string): Promise<() => void> {
  const token = randomBytes(32).toString("hex");

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!isSameSecret(request.headers.authorization ?? "", `Bearer ${token}`)) {
      return void response.writeHead(401).end();
    }
    const hangUp = new AbortController();
    response.on("close", () => hangUp.abort());
    const lines = readJsonLines(request.iterator({ destroyOnReturn: false }));
    const first = await lines.next().catch(() => undefined);
    await pipeline(async function* () {
      try {
        const call = readRequest(callSchema, first?.value);
        const values = invoke(runtime, call, { lines, signal: hangUp.signal });
        response.flushHeaders();
        for await (const value of values) yield toJsonLine({ value });
      } catch (error) {
        yield toJsonLine({ error: failureOf(error) });
        // A client that is still sending would get a broken pipe in place of the error.
        await lines.return(undefined);
        await finished(request.resume());
      }
    }, response);
  }

  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, HOST), "listening");
  const removeServerFile = writeServerFile(dir, {
    pid: process.pid,
    port: (server.address() as AddressInfo).port,
    token,
  });
  process.once("exit", removeServerFile);
  return () => {
    process.off("exit", removeServerFile);
    removeServerFile();
    server.close().closeAllConnections();
  };
}

function invoke(
  runtime: CommandRuntime,
  call: z.infer<typeof callSchema>,
  { lines, signal }: { lines: AsyncIterable<unknown>; signal: AbortSignal },
): AsyncIterable<unknown> | [Promise<unknown>] {
  if (call.kind === undefined) {
    if (call.method === "export") return runtime.export(call.options);
    return [call.method === "import" ? runtime.import(lines) : runtime[call.method](call.options)];
  }
  const { kind, name, method, event = {}, options } = call;
  const agent = runtime.agent(kind, name);
  switch (method) {
    case "send":
    case "interrupt":
      return [agent[method](event, options)];
    case "ask":
      return [agent.ask(event, { ...options, signal })];
    case "outputs":
      return agent.outputs({ ...options, signal });
    case "export":
      return agent.export();
    default:
      return [agent[method](options as never)];
  }
}
