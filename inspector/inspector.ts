import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { z } from "zod";
import type { RuntimeOptions } from "../actors/runtime.ts";
import type { AgentKey } from "../base/address.ts";
import { systemClock } from "../base/clock.ts";
import { messageOf, SafepointError } from "../base/error.ts";
import { Log, loggerSchema } from "../base/log.ts";
import { readOptions } from "../base/validation.ts";
import type { Bus } from "../bus/bus.ts";
import { busSchema } from "../bus/bus.ts";
import { createRuntime } from "../runtime.ts";
import { Controls } from "./control/controls.ts";
import { loadAssets } from "./http/assets.ts";
import { createApp } from "./http/routes.ts";
import { Journals } from "./past/journals.ts";
import { Roster } from "./roster/roster.ts";

/** The options of `createInspector`. */
export interface InspectorOptions {
  /** A NATS bus, or the very object that this process's runtime was given. */
  bus: Bus;
  /** Whoever has it can read and steer every agent. At least 16 letters, digits, `-` and `_`. Default: a random one. */
  token?: string | undefined;
  /** The path that it is mounted under, such as `/inspector`. */
  basePath?: string | undefined;
  /** Where browsers reach it, such as `https://ops.example.com`. Without any, it answers only to loopback names. */
  origins?: readonly string[] | undefined;
  /** Refuses every control, such as send, halt, approve and delete. */
  readOnly?: boolean | undefined;
  /** The most agents in the tree. Past it, one with news displaces the one that has been quiet longest. Default: 5,000. */
  maxAgents?: number | undefined;
  /** Is told of a dropped bus and of a tab that has fallen behind. Default: the console. */
  logger?: RuntimeOptions["logger"];
}

/** A live page of the agents on a bus. Its functions need no `this`. */
export interface Inspector {
  /** The page takes it from its link, which ends in `/#token=<token>`. */
  readonly token: string;
  /** Answers a request whose URL has the whole path, `basePath` included. */
  fetch(request: Request): Promise<Response>;
  /** The same for `node:http` and Express. Put it before any body parser. */
  handle(request: IncomingMessage, response: ServerResponse): void;
  /** Serves the page on 127.0.0.1, by default on any free port. Resolves with its link, which holds the token. */
  listen(options?: { port?: number | undefined }): Promise<string>;
  close(): Promise<void>;
}

const isOrigin = (text: string): boolean => /^https?:/.test(text) && URL.parse(text)?.origin === text;

const optionsSchema = z.strictObject({
  bus: busSchema,
  token: z
    .string()
    .regex(/^[\w-]{16,}$/, 'expected at least 16 letters, digits, "-" and "_"')
    .default(() => randomBytes(24).toString("base64url")),
  basePath: z
    .string()
    .regex(/^(\/[\w.~-]+)*\/?$/, 'expected a path such as "/inspector"')
    .default("")
    .transform((path) => path.replace(/\/$/, "")),
  origins: z
    .array(z.string().refine(isOrigin, 'expected an origin such as "https://ops.example.com"'))
    .default([]),
  readOnly: z.boolean().default(false),
  maxAgents: z.int().positive().default(5000),
  logger: loggerSchema.optional(),
});

const portSchema = z.strictObject({ port: z.int().min(0).max(65_535).default(0) });

/**
 * Connects to the bus. It reads nothing until a page is open, and never loads or wakes an agent to look at it.
 *
 * @example
 * const inspector = await createInspector({ bus });
 * console.log(await inspector.listen());
 */
export async function createInspector(options: InspectorOptions): Promise<Inspector> {
  const { bus, maxAgents, ...settings } = readOptions("createInspector", optionsSchema, options);
  const { token, basePath } = settings;
  const { logger } = options;
  const { report } = new Log(logger);

  const assets = await loadAssets();
  const connection = await bus.connect({ clock: systemClock, report });
  const lent = { ...connection, close: async () => {} };
  const runtime = await createRuntime({ bus: { connect: async () => lent }, logger });
  const journals = new Journals(connection);
  const forget = (agent?: AgentKey): void => journals.forget(agent);
  const roster = new Roster({ bus: connection, maxAgents, report, forget });
  const closing = new AbortController();
  const controls = new Controls({ bus: connection, runtime, journals, report });
  const app = createApp({
    ...settings,
    assets,
    bus: connection,
    roster,
    journals,
    controls,
    report,
    closed: closing.signal,
  });
  const fetch = async (request: Request): Promise<Response> => app.fetch(request);
  const listener = getRequestListener(fetch, { overrideGlobalObjects: false });
  const servers: Server[] = [];

  function handle(request: IncomingMessage & { originalUrl?: string }, response: ServerResponse): void {
    // Express cuts the mount's path from `url`.
    request.url = request.originalUrl ?? request.url;
    void listener(request, response);
  }

  let closed: Promise<void> | undefined;
  async function shutDown(): Promise<void> {
    closing.abort();
    roster.stop();
    for (const server of servers.splice(0)) server.close().closeAllConnections();
    // Not after the runtime, which would wait out an outage for a control that is still on its way.
    await Promise.all([runtime.close(), connection.close()]);
  }

  return {
    token,
    fetch,
    handle,
    async listen(where = {}) {
      const { port } = readOptions("listen", portSchema, where);
      if (closing.signal.aborted)
        throw new SafepointError("closed", "The inspector is closed. Make a new one.");
      const server = createServer(handle);
      servers.push(server);
      await once(server.listen(port, "127.0.0.1"), "listening").catch((cause: unknown) => {
        const problem = `The inspector cannot listen on port ${port} (${messageOf(cause)}). Choose another.`;
        throw new SafepointError("invalid_config", problem, { cause });
      });
      return `http://127.0.0.1:${(server.address() as AddressInfo).port}${basePath}/#token=${token}`;
    },
    close() {
      closed ??= shutDown();
      return closed;
    },
  };
}
