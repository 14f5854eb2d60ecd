import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import {
  type OutgoingMessage,
  type Transport,
  TransportError,
} from "../../../plugins/messaging/transport.ts";

/** `"drop"` closes the connection with no answer. */
export type Handler = (request: Request) => Response | "drop" | Promise<Response | "drop">;

/** A server on loopback, for one test. A handler in `script` answers one request in place of the service. */
export async function standIn(service: Handler) {
  const script: (Handler | undefined)[] = [];
  const paths: string[] = [];
  const server = createServer(async (incoming, outgoing) => {
    paths.push(String(incoming.url));
    const headers = incoming.headers as Record<string, string>;
    const body = incoming.method === "GET" ? undefined : await buffer(incoming);
    const init = { method: incoming.method, headers, body };
    const answer = await (script.shift() ?? service)(new Request(url + incoming.url, init));
    if (answer === "drop") outgoing.destroy();
    else outgoing.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const close = () => new Promise<void>((resolve) => server.close(() => resolve()).closeAllConnections());
  onTestFinished(close);
  return { url, script, paths, close };
}

export const sender =
  (transport: Transport, usual: string) =>
  (message: Partial<OutgoingMessage> = {}, { address = usual, signal = new AbortController().signal } = {}) =>
    transport.send(
      { id: "m1", urgency: "normal", text: "Hello", attachments: [], ...message },
      { address, signal },
    );

export async function failureOf(attempt: Promise<unknown>): Promise<TransportError> {
  const error = await attempt.catch((thrown: unknown) => thrown);
  if (error instanceof TransportError) return error;
  throw new Error(`Expected a TransportError, and got: ${error}`);
}

export const file = (name: string, content = "1,2") => ({
  name,
  mediaType: "text/csv",
  data: Buffer.from(content),
});
export const linked = { name: "plan.pdf", mediaType: "application/pdf", url: "https://example.com/plan.pdf" };
export const links = (count: number) =>
  Array.from({ length: count }, (_, n) => ({
    label: `Open, "${n}"; é`,
    url: `https://example.com/${n}?a=b,c`,
  }));
