import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:https";
import { pipeline } from "node:stream";
import { onTestFinished } from "vitest";
import { loopbackCertificate } from "./mail-servers.ts";

/**
 * Ends TLS on loopback, and passes each request and WebSocket on with the `Host` of its target, as nginx does by
 * default. With a `prefix` it serves only that path, and strips it. If the target is down it answers 502.
 */
export async function httpsProxy({ prefix = "" } = {}) {
  let target;
  const pass = ({ method, url, headers }) =>
    request(target.origin, {
      method,
      path: url.slice(prefix.length),
      headers: { ...headers, host: target.host },
    });

  const server = createServer(loopbackCertificate(), (incoming, response) => {
    if (!incoming.url.startsWith(`${prefix}/`)) return response.writeHead(404).end();
    incoming
      .pipe(pass(incoming))
      .on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)))
      .on("error", () =>
        response.headersSent ? response.destroy() : response.writeHead(502).end("Bad Gateway"),
      );
  });
  server.on("upgrade", (incoming, socket) => {
    const refuse = () => socket.destroy();
    socket.on("error", refuse);
    if (!incoming.url.startsWith(`${prefix}/`)) return refuse();
    const onward = pass(incoming).on("response", refuse).on("error", refuse);
    onward.end().on("upgrade", ({ headers }, upstream, head) => {
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`);
      socket.write(head);
      pipeline(socket, upstream, socket, () => {});
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return {
    origin: `https://127.0.0.1:${server.address().port}`,
    forwardTo(link) {
      target = new URL(link);
    },
  };
}
