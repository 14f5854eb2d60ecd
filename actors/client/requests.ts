import { randomUUID } from "node:crypto";
import type { Address } from "../../base/address.ts";
import { type AgentKey, exactAddressOf, isWildcard, wildcardError } from "../../base/address.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import { parseJson } from "../../base/json.ts";
import { textIn } from "../../base/text.ts";
import { readRequest } from "../../base/validation.ts";
import type { BusMessage, Worker } from "../../bus/bus.ts";
import { decodeBody } from "../../bus/envelope.ts";
import type { Outcome } from "../../machines/output.ts";
import type { Plugin } from "../plugin/plugin.ts";
import type { Client } from "./client.ts";
import { withIdHeader } from "./envelope.ts";
import type { AgentHandle } from "./handle.ts";
import { pluginRequestSchema } from "./handle.ts";

/** Answers a plain client's request, whose body is empty or JSON. With no result, the answer is `{ ok: true }`. */
export type RequestHandler = (handle: AgentHandle, options: never) => Promise<unknown>;

const HANDLERS: Record<string, RequestHandler> = {
  delete: (handle) => handle.delete(),
  resume: (handle) => handle.resume(),
  reset: (handle) => handle.reset(),
  heard: (handle, part) => handle.heard(part),
  rewind: (handle, options) => handle.rewind(options),
  fork: (handle, options) => handle.fork(options).then(() => undefined),
  seed: (handle, options) => handle.seed(options),
  status: (handle) => handle.status(),
  approve: (handle, decision) => handle.approve(decision),
  history: (handle, options) => handle.history(options),
};

/** A plain client reaches only the definition's own plugins. A kind with none takes no such requests. */
function pluginHandlers(plugins: readonly Plugin<unknown>[]): Record<string, RequestHandler> {
  const handler =
    (method: "command" | "query"): RequestHandler =>
    (handle, options) => {
      const { plugin: wanted, name, body } = readRequest(pluginRequestSchema, options);
      const plugin = plugins.find((each) => each.name === wanted);
      if (plugin && (method === "query" || Object.hasOwn(plugin.commands ?? {}, name)))
        return handle[method](plugin, name, body);
      throw new SafepointError(
        "invalid_request",
        `This kind has no plugin ${wanted} with the ${method} ${JSON.stringify(name)}.`,
      );
    };
  return {
    ...(plugins.some(({ commands }) => commands) && { command: handler("command") }),
    ...(plugins.some(({ queries }) => queries) && { query: handler("query") }),
  };
}

interface Options {
  client: Client;
  handleOf(address: Address): AgentHandle;
  plugins: readonly Plugin<unknown>[];
  more: Record<string, RequestHandler>;
}

/**
 * Answers plain clients as the handle's methods of the same names would. A failure is `{ error }`. A worker subscribes to
 * `agent.command` and `agent.query`, and needs those permissions, only if the kind's own plugins have commands or queries.
 */
export function requestsFor({ client, handleOf, plugins, more }: Options): Pick<Worker, "verbs" | "request"> {
  const handlers = { ...HANDLERS, ...more, ...pluginHandlers(plugins) };
  return {
    verbs: ["ask", "partial", ...Object.keys(handlers)],
    async request(verb, agent, body, trace) {
      try {
        if (isWildcard(agent)) throw wildcardError(agent);
        if (verb === "ask") return await ask(client, agent, { lane: "input", body, trace });
        const handle = handleOf(exactAddressOf(agent));
        const handler = handlers[verb];
        // A handler with one parameter takes no options, so any body will do.
        const result = await (handler
          ? handler(handle, (handler.length > 1 && optionsIn(body)) as never)
          : handle.partial(textOf(body)));
        return result === undefined ? { ok: true } : result;
      } catch (error) {
        const { code, message } = asSafepointError(error, "bus_failed");
        return { error: { code, message } };
      }
    },
  };
}

/** A bad body is stored like any other, so that it settles as rejected for every listener. */
function ask(client: Client, agent: AgentKey, message: BusMessage): Promise<Outcome> {
  const fallback = randomUUID();
  const { id } = decodeBody(message.body, { lane: "input", id: fallback });
  const post = (): Promise<unknown> => client.post(agent, () => withIdHeader(message, id));
  return client.ask(agent, { id, mayRepeat: id !== fallback, post });
}

function textOf(body: Uint8Array): string {
  const text = textIn(body);
  if (text === undefined) throw new SafepointError("invalid_request", "The body is not UTF-8 text.");
  return text;
}

/** As in an envelope, `null` is the same as leaving a key out. A plugin's body keeps its own. */
function optionsIn(body: Uint8Array): unknown {
  const text = textOf(body).trim() || "{}";
  try {
    const options = parseJson(text);
    if (typeof options !== "object" || !options || Array.isArray(options)) return options ?? undefined;
    return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null));
  } catch {
    // The parser's message would quote the body, which may hold a secret.
    throw new SafepointError("invalid_request", "The body must be empty, or JSON.");
  }
}
