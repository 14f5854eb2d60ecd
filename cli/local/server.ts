import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import type { AgentHandle } from "../../actors/client/handle.ts";
import type { Runtime } from "../../actors/runtime.ts";
import { isSameSecret } from "../../base/masking/same-secret.ts";
import { readRequest } from "../../base/validation.ts";
import { type CommandFailure, failureOf } from "../failure.ts";
import { printable } from "../view/line.ts";
import { HOST, leaveCard } from "./card.ts";

/** The handle checks `event` and `options`, as it does for any caller. */
const callSchema = z.object({
  kind: z.string(),
  name: z.string(),
  method: z.enum(["send", "interrupt", "ask", "status", "history", "outputs"]),
  event: z.union([z.string(), z.looseObject({})]).optional(),
  options: z.looseObject({}).optional(),
});
export type Method = z.infer<typeof callSchema>["method"];

/** As much of a handle as the commands use. */
export type CommandHandle = Pick<AgentHandle, "address" | Method>;

/** One line of a response. `outputs` sends many, and any other method sends one. */
export type Reply = { value: unknown } | { error: CommandFailure };

/**
 * Offers a runtime's handles to this user's other processes, since a bus on disk belongs to one.
 * A response's headers say that the handle's method has been called. Returns a function that stops it.
 */
export async function offerLocally(runtime: Runtime, dir: string): Promise<() => void> {
  const token = randomBytes(32).toString("hex");

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!isSameSecret(request.headers.authorization ?? "", `Bearer ${token}`)) {
      return void response.writeHead(401).end();
    }
    const hangUp = new AbortController();
    response.on("close", () => hangUp.abort());
    const body = await json(request).catch(() => undefined);
    await pipeline(async function* () {
      try {
        const call = readRequest(callSchema, body);
        const values = invoke(runtime.agent(call.kind, call.name), call, hangUp.signal);
        response.flushHeaders();
        for await (const value of values) yield lineOf({ value });
      } catch (error) {
        yield lineOf({ error: failureOf(error) });
      }
    }, response);
  }

  const server = createServer((request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, HOST), "listening");
  const removeCard = leaveCard(dir, {
    pid: process.pid,
    port: (server.address() as AddressInfo).port,
    token,
  });
  process.once("exit", removeCard);
  return () => {
    process.off("exit", removeCard);
    removeCard();
    server.close().closeAllConnections();
  };
}

/** `readline` ends a line at U+2028 too, which `JSON.stringify` leaves as it is. */
const lineOf = (reply: Reply): string => `${printable(JSON.stringify(reply))}\n`;

function invoke(
  agent: CommandHandle,
  { method, event = {}, options }: z.infer<typeof callSchema>,
  signal: AbortSignal,
): AsyncIterable<unknown> | [Promise<unknown>] {
  switch (method) {
    case "send":
    case "interrupt":
      return [agent[method](event, options)];
    case "ask":
      return [agent.ask(event, { ...options, signal })];
    case "status":
    case "history":
      return [agent[method](options)];
    case "outputs":
      return agent.outputs({ ...options, signal });
  }
}
