// Programs bypass a proxy by host, and not by port. So once the allow-list names `localhost:3000`, requests for the
// sandbox's own `localhost:8000` come to the proxy too, and it leads them back.
import { Agent, createServer, type IncomingMessage } from "node:http";
import { Duplex, pipeline } from "node:stream";
import type { PrepareRequestFunction } from "proxy-chain";
import type { Sandbox } from "../sandbox.ts";

/** Its first byte of output says that it has connected. */
const CONNECT = `exec 3<>"/dev/tcp/$1/$2" && printf . && exec socat -t 1 STDIO FD:3`;

/** A name for the loopback that shares no cookies with the others, and that development servers accept. */
export const OWN_NAME = "sandbox.localhost";

type Route = Awaited<ReturnType<PrepareRequestFunction>>;

interface Wanted {
  host: string;
  port: number;
  request: IncomingMessage;
  keepsLogins?: boolean | undefined;
}

/** Tells the proxy how to reach a server on the sandbox's loopback. Resolves with nothing if there is none. */
export async function routeToOwnServer(sandbox: Sandbox, wanted: Wanted): Promise<Route> {
  const { request, keepsLogins } = wanted;
  const server = await connect(sandbox, wanted);
  if (!server) return undefined;
  if (keepsLogins) {
    server.destroy();
    return redirect(wanted);
  }
  // The tunnel and the proxy together listen for its close 11 times, and Node warns above 10.
  request.socket.setMaxListeners(20);
  const tunnel = createServer().removeAllListeners("connection");
  return {
    httpAgent: Object.assign(new Agent(), { createConnection: () => server }),
    customConnectServer: tunnel.on("connection", () =>
      pipeline(request.socket, server, request.socket, () => {}),
    ),
  };
}

/** Cookies ignore ports, so under the same name the agent's server would get those of a login at the host's. */
function redirect({ host, request }: Wanted): Route {
  if (request.method === "CONNECT" || host === OWN_NAME) return undefined;
  const location = Object.assign(new URL(request.url ?? ""), { hostname: OWN_NAME }).href;
  return { customResponseFunction: () => ({ statusCode: 307, headers: { location } }) };
}

/** The connection ends with the client's. */
async function connect(
  sandbox: Sandbox,
  { host, port, request: { socket: client } }: Wanted,
): Promise<Duplex | undefined> {
  const argv = [host.endsWith(".localhost") ? "localhost" : host, `${port}`];
  const { stdin, stdout, kill, unref, ended } = await sandbox.start({
    script: CONNECT,
    argv,
    bare: true,
    local: true,
  });
  const drop = (): void => {
    kill();
    stdout.destroy();
  };
  unref();
  client.once("close", drop);
  void ended.then(() => client.off("close", drop));
  if (client.destroyed) drop();
  await Promise.race([new Promise((resolve) => stdout.once("readable", resolve)), ended]);
  if (!stdout.read(1)) return undefined;
  return Duplex.from({ readable: stdout, writable: stdin }).on("error", drop).on("close", drop);
}
