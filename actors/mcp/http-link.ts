import { setImmediate } from "node:timers/promises";
import type { JSONRPCMessage, RequestId } from "@modelcontextprotocol/sdk/types.js";
import { within } from "../clock.ts";
import { httpRequest } from "./http-request.ts";
import { Busy, Expired, type Link, MESSAGE_BYTES, Undelivered } from "./link.ts";
import type { Endpoint } from "./options.ts";
import { StreamableHTTPClientTransport, StreamableHTTPError } from "./sdk.ts";

const FAREWELL_MS = 1000;
const RECONNECTION = {
  initialReconnectionDelay: 250,
  reconnectionDelayGrowFactor: 2,
  maxReconnectionDelay: 5000,
  maxRetries: Number.POSITIVE_INFINITY,
};
/** Statuses that turn a request away before any tool could see it. */
const REFUSALS = [400, 401, 403, 404, 405, 406, 413, 415];

/** A request that has no answer yet. */
interface Open {
  readonly hangUp: AbortController;
  /** Ends its `send`. */
  readonly settle: (error?: Error) => void;
  /** Where its stream can be resumed. */
  lastEventId?: string;
  resumed?: boolean;
}

/** Streamable HTTP. The SDK speaks it, and this watches each request's stream, whose loss the SDK would not report. */
export class HttpLink implements Link {
  onmessage?: Link["onmessage"];
  onclose?: () => void;
  ondoubt?: () => void;
  readonly #transport: InstanceType<typeof StreamableHTTPClientTransport>;
  readonly #open = new Map<unknown, Open>();
  /** The last event ids of streams that nobody waits for, but that the SDK will try to resume. */
  readonly #abandoned = new Set<string>();
  readonly #notices = new Set<Promise<void>>();
  #closing: Promise<void> | undefined;

  constructor({ url, headers }: Endpoint) {
    this.#transport = new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers },
      reconnectionOptions: RECONNECTION,
      fetch: (target, init = {}) => this.#fetch(new URL(target), init),
    });
    this.#transport.onerror = () => this.ondoubt?.();
    this.#transport.onmessage = (message) => {
      // The SDK does not count an error as the end of a stream.
      if ("error" in message) this.#abandon(message.id);
      if (!("method" in message)) this.#end(message.id);
      this.onmessage?.(message);
    };
  }

  start(): Promise<void> {
    return this.#transport.start();
  }

  setProtocolVersion(version: string): void {
    this.#transport.setProtocolVersion(version);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if ("method" in message && "id" in message) return this.#request(message.id, message);
    const sent = this.#transport.send(message).finally(() => {
      this.#notices.delete(sent);
      // A server does not answer a cancelled request, and may keep its stream open for ever.
      if ("method" in message && message.method === "notifications/cancelled")
        this.#end(message.params?.requestId, new Error("The request was cancelled."));
    });
    this.#notices.add(sent);
    return sent;
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      // Cancellations go first: once the session has ended, the server would refuse them.
      const farewell = Promise.allSettled(this.#notices).then(() => this.#transport.terminateSession());
      await within(FAREWELL_MS, farewell).catch(() => {});
      await this.#transport.close();
      for (const id of this.#open.keys()) this.#end(id, new Error("The connection was closed."));
      this.onclose?.();
    })();
    return this.#closing;
  }

  #request(id: RequestId, message: JSONRPCMessage): Promise<void> {
    const inSession = this.#transport.sessionId !== undefined;
    return new Promise((resolve, reject) => {
      const open: Open = {
        hangUp: new AbortController(),
        settle: (error) => (error ? reject(error) : resolve()),
      };
      this.#open.set(id, open);
      const onresumptiontoken = (lastEventId: string): void => {
        open.lastEventId = lastEventId;
      };
      this.#transport
        .send(message, { onresumptiontoken })
        .catch((error: Error) => this.#end(id, classify(error, inSession)));
    });
  }

  #end(id: unknown, error?: Error): void {
    const open = this.#open.get(id);
    if (!open) return;
    if (error) this.#abandon(id);
    this.#open.delete(id);
    open.settle(error);
    // A server that has replayed an answer may leave that stream open.
    if (error || open.resumed) open.hangUp.abort();
  }

  #abandon(id: unknown): void {
    const lastEventId = this.#open.get(id)?.lastEventId;
    if (lastEventId) this.#abandoned.add(lastEventId);
  }

  async #fetch(url: URL, init: RequestInit): Promise<Response> {
    const resumes = new Headers(init.headers).get("last-event-id") ?? undefined;
    // This status is the one that makes the SDK stop trying.
    if (init.method === "GET" && (this.#closing || this.#abandoned.delete(resumes ?? "")))
      return new Response(null, { status: 405 });
    const id = resumes ? [...this.#open].find(([, open]) => open.lastEventId === resumes)?.[0] : idOf(init);
    const open = this.#open.get(id);
    if (!open) return (await httpRequest(url, init)).response;
    open.resumed = resumes !== undefined;

    const lose = (): void => this.#end(id, new Error("The connection broke before the answer came."));
    const exchange = httpRequest(url, init, { maxBytes: MESSAGE_BYTES, hangUp: open.hangUp.signal });
    if (resumes) exchange.then(({ response }) => response.status >= 400 && lose(), lose);
    const { response, ended } = await exchange;
    if (response.ok) {
      void ended.then(async () => {
        // The last events of the stream are still on their way through the SDK's parser.
        await setImmediate();
        if (!this.#open.has(id)) return;
        this.ondoubt?.();
        // The SDK can resume a stream only from an event that this very stream has carried.
        if (open.lastEventId === resumes) lose();
      });
    }
    return response;
  }
}

function idOf({ body }: RequestInit): unknown {
  const message = typeof body === "string" ? JSON.parse(body) : {};
  return message.method ? message.id : undefined;
}

function classify(error: Error, inSession: boolean): Error {
  if (!(error instanceof StreamableHTTPError) || !error.code || error.code < 0) return error;
  const text = `HTTP ${error.code}: ${error.message.replace(/^.*?endpoint: /, "")}`;
  if (error.code === 404 && inSession) return new Expired(text);
  if (error.code === 429) return new Busy(text);
  return REFUSALS.includes(error.code) || error.code < 400 ? new Undelivered(text) : new Error(text);
}
