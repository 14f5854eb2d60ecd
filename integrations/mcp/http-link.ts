import { setImmediate } from "node:timers/promises";
import type { JSONRPCMessage, RequestId, TransportSendOptions } from "@modelcontextprotocol/client";
import { within } from "../../base/clock.ts";
import { markBigInts, unmarkJson } from "../../base/schema/bigint-json.ts";
import { VERSION } from "../../base/version.ts";
import { httpRequest } from "./http-request.ts";
import { Busy, Expired, type Link, Undelivered } from "./link.ts";
import { withQuotedIntegers } from "./long-integers.ts";
import type { Endpoint } from "./options.ts";
import { InsufficientScopeError, SdkHttpError, StreamableHTTPClientTransport } from "./sdk.ts";

const CLOSE_TIMEOUT_MS = 1000;
const RECONNECTION = {
  initialReconnectionDelay: 250,
  reconnectionDelayGrowFactor: 2,
  maxReconnectionDelay: 5000,
  maxRetries: Number.POSITIVE_INFINITY,
};
/** Statuses that turn a request away before any tool could see it. */
const REFUSALS = [400, 401, 403, 404, 405, 406, 413, 415];
const UNSUPPORTED_VERSION = -32022;

/** A request that has no answer yet. */
interface Open {
  /** Closes its stream, and keeps the SDK from resuming it. */
  readonly hangUp: AbortController;
  /** Ends its `send`. */
  readonly settle: (error?: Error) => void;
  readonly isToolCall: boolean;
  /** Where its stream can be resumed. */
  lastEventId?: string;
  resumed?: boolean;
}

/** Streamable HTTP. The SDK speaks it, and this watches each request's stream, whose loss would not end the call. */
export class HttpLink implements Link {
  /** A server of both eras may keep no legacy sessions, and can then neither cancel a call nor announce a change. */
  readonly eras = ["modern", "legacy"] as const;
  readonly hasPerRequestStream = true;
  onmessage?: Link["onmessage"];
  onclose?: () => void;
  ondoubt?: () => void;
  ongap?: () => void;
  readonly #transport: InstanceType<typeof StreamableHTTPClientTransport>;
  readonly #open = new Map<unknown, Open>();
  readonly #notices = new Set<Promise<void>>();
  #closing: Promise<void> | undefined;
  #hasListened = false;

  constructor({ url, headers: given }: Endpoint) {
    const headers = new Headers(given);
    if (!headers.has("user-agent")) headers.set("user-agent", `safepoint/${VERSION}`);
    this.#transport = new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers },
      reconnectionOptions: RECONNECTION,
      fetch: (target, init = {}) => this.#fetch(new URL(target), init),
    });
    this.#transport.onerror = () => this.ondoubt?.();
    this.#transport.onmessage = (message) => {
      if ("error" in message && message.error.code === UNSUPPORTED_VERSION) this.ondoubt?.();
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

  async send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if ("method" in message && "id" in message) return this.#request(message.id, message, options);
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
      const terminated = Promise.allSettled(this.#notices).then(() => this.#transport.terminateSession());
      await within(CLOSE_TIMEOUT_MS, terminated).catch(() => {});
      await this.#transport.close();
      for (const id of this.#open.keys()) this.#end(id, new Error("The connection was closed."));
      this.onclose?.();
    })();
    return this.#closing;
  }

  #request(
    id: RequestId,
    message: JSONRPCMessage,
    { headers, requestSignal }: TransportSendOptions,
  ): Promise<void> {
    const inSession = this.#transport.sessionId !== undefined;
    return new Promise((resolve, reject) => {
      const open: Open = {
        hangUp: new AbortController(),
        isToolCall: "method" in message && message.method === "tools/call",
        settle: (error) => (error ? reject(error) : resolve()),
      };
      this.#open.set(id, open);
      requestSignal?.addEventListener("abort", () => this.#end(id, new Error("The request was cancelled.")));
      const onresumptiontoken = (lastEventId: string): void => {
        open.lastEventId = lastEventId;
      };
      this.#transport
        .send(markBigInts(message), { headers, onresumptiontoken, requestSignal: open.hangUp.signal })
        .catch((error: Error) => this.#end(id, classify(error, inSession)));
    });
  }

  #end(id: unknown, error?: Error): void {
    const open = this.#open.get(id);
    if (!open) return;
    this.#open.delete(id);
    open.settle(error);
    // A server that has replayed an answer may leave that stream open.
    if (error || open.resumed) open.hangUp.abort();
  }

  async #fetch(url: URL, init: RequestInit): Promise<Response> {
    const resumes = new Headers(init.headers).get("last-event-id") ?? undefined;
    const id = resumes ? [...this.#open].find(([, open]) => open.lastEventId === resumes)?.[0] : idOf(init);
    const open = this.#open.get(id);
    if (!open) {
      const { response } = await httpRequest(url, init);
      // A GET that belongs to no request is a legacy session's stream of notifications.
      if (init.method === "GET" && response.ok) {
        if (this.#hasListened) this.ongap?.();
        this.#hasListened = true;
      }
      return response;
    }
    open.resumed = resumes !== undefined;

    const lose = (): void => this.#end(id, new Error("The connection broke before the answer came."));
    const exchange = httpRequest(
      url,
      typeof init.body === "string" ? { ...init, body: unmarkJson(init.body) } : init,
    );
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
    return response.ok && open.isToolCall ? withQuotedIntegers(response) : response;
  }
}

function idOf({ body }: RequestInit): unknown {
  const message = typeof body === "string" ? JSON.parse(body) : {};
  return message.method ? message.id : undefined;
}

/**
 * Always returns an error of our own, because the session takes one of the SDK's as a sign that the server is alive.
 */
function classify(error: Error, inSession: boolean): Error {
  if (error instanceof Undelivered) return error;
  if (error instanceof InsufficientScopeError) return new Undelivered(`HTTP 403: ${error.message}`);
  if (!(error instanceof SdkHttpError)) return new Error(error.message);
  const { status } = error;
  const text = `HTTP ${status}: ${error.message.replace(/^.*?endpoint: /, "")}`;
  if (status === 404 && inSession) return new Expired(text);
  if (status === 429) return new Busy(text);
  return REFUSALS.includes(status) || status < 400 ? new Undelivered(text) : new Error(text);
}
