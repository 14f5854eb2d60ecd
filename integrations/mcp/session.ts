import type { Client, Progress } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { Clock } from "../../base/clock.ts";
import { within } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import { argumentHeaders } from "./argument-headers.ts";
import { handshake } from "./handshake.ts";
import { Busy, Expired, type Link, Undelivered } from "./link.ts";
import { type Listing, listTools } from "./listing.ts";
import { ProtocolError, SdkError, UNTIMED } from "./sdk.ts";
import { watchTools } from "./subscription.ts";

/** "Invalid params", which also answers a call to an unknown tool, and "header mismatch". */
const SIGNS_OF_A_STALE_LIST = [-32602, -32020];

const anyResult = z.looseObject({});

export interface SessionEvents {
  onToolsChanged(): void;
  /** The server is gone, or no longer takes this session's requests. Called once at most, as is `onExpired`. */
  onLost(reason: string): void;
  onExpired(): void;
}

export interface CallOptions {
  signal: AbortSignal;
  onProgress(progress: Progress): void;
}

/** The server's own answer to a request was an error. */
export class Rejection extends Error {}

/** One MCP session, from the handshake to its end. It is never opened again. A modern server keeps no record of it. */
export class Session {
  /** Resolves once it has ended, and nothing of it is left. */
  readonly gone: Promise<void>;
  readonly #link: Link;
  readonly #events: SessionEvents;
  readonly #calls = new Set<AbortController>();
  readonly #ended = new AbortController();
  /** Set by `open`, before which only `close` may be called. */
  #client!: Client;
  #listed: unknown[] = [];
  #state: "opening" | "open" | "draining" | "ended" = "opening";
  #probing = false;

  constructor(link: Link, events: SessionEvents) {
    this.#link = link;
    this.#events = events;
    link.ondoubt = () => void this.#probe();
    link.ongap = events.onToolsChanged;
    this.gone = new Promise((resolve) => {
      link.onclose = () => {
        this.#lose(link.closeReason ?? "The connection was closed.");
        resolve(link.close());
      };
    });
  }

  /** Resolves with the server's tools. `clock` times the waits between attempts to subscribe. */
  async open(ms: number, clock: Clock): Promise<Listing> {
    // Half of the time is kept for the other era.
    const opening = handshake(this.#link, ms / 2).then((client) => {
      this.#client = client;
      void watchTools(client, { clock, signal: this.#ended.signal, onChange: this.#events.onToolsChanged });
      return this.listTools(UNTIMED);
    });
    try {
      if (!(await within(ms, opening))) throw new Error(`It did not answer within ${ms} ms (connectMs).`);
      if (this.#state !== "opening") throw new Error("The connection was closed.");
      this.#state = "open";
      return await opening;
    } catch (error) {
      throw new Error(this.#link.closeReason ?? messageOf(error));
    }
  }

  async listTools(timeout: number): Promise<Listing> {
    const listing = await listTools(this.#client, timeout);
    this.#listed = listing.tools;
    return listing;
  }

  /** Rejects with `Undelivered` or `Rejection`. After any other error, the outcome is unknown. */
  async call(
    name: string,
    input: Record<string, unknown>,
    { signal, onProgress }: CallOptions,
  ): Promise<unknown> {
    if (signal.aborted) throw new Undelivered("It was stopped first.");
    if (this.#state === "draining") throw new Expired("The session takes no more calls.");
    if (this.#state !== "open") throw new Undelivered("The connection was closed.");
    const request = new AbortController();
    const cancel = (): void => request.abort("The call was stopped.");
    signal.addEventListener("abort", cancel);
    this.#calls.add(request);
    try {
      return await this.#client.request(
        { method: "tools/call", params: { name, arguments: input } },
        anyResult,
        {
          headers: this.#headersFor(name, input),
          signal: request.signal,
          onprogress: onProgress,
          timeout: UNTIMED,
        },
      );
    } catch (error) {
      if (error instanceof Expired) this.#drain(this.#events.onExpired);
      if (request.signal.aborted && error instanceof SdkError) throw new Error(request.signal.reason);
      if (!(error instanceof ProtocolError)) throw error;
      if (SIGNS_OF_A_STALE_LIST.includes(error.code)) this.#events.onToolsChanged();
      throw new Rejection(`MCP error ${error.code}: ${error.message}`);
    } finally {
      signal.removeEventListener("abort", cancel);
      this.#calls.delete(request);
      this.#closeIfSpent();
    }
  }

  /** Cancels the calls that still run. */
  close(reason = "The connection was closed."): Promise<void> {
    this.#state = "ended";
    this.#ended.abort();
    for (const request of this.#calls) request.abort(reason);
    return this.#link.close();
  }

  #headersFor(name: string, input: Record<string, unknown>): Record<string, string> {
    if (this.#client.getProtocolEra() !== "modern") return {};
    const tool = this.#listed.find((entry) => Object(entry).name === name);
    return argumentHeaders(Object(tool).inputSchema, input);
  }

  async #probe(): Promise<void> {
    if (this.#probing || this.#state !== "open") return;
    this.#probing = true;
    const isModern = this.#client.getProtocolEra() === "modern";
    try {
      await (isModern ? this.#client.discover() : this.#client.ping());
    } catch (error) {
      // A server that is slow, that sheds load or that knows no ping is still there, and may finish its calls.
      // One that refuses `server/discover` has left the modern era, and needs a new handshake.
      const lives =
        error instanceof SdkError || error instanceof Busy || (error instanceof ProtocolError && !isModern);
      if (error instanceof Expired) this.#drain(this.#events.onExpired);
      else if (!lives) this.#drain(() => this.#events.onLost(messageOf(error)));
    } finally {
      this.#probing = false;
    }
  }

  #lose(reason: string): void {
    const wasOpen = this.#state === "open";
    if (this.#state !== "ended") void this.close("The connection was lost.");
    if (wasOpen) this.#events.onLost(reason);
  }

  /** Takes no more calls. A request that failed says nothing of the open streams, and the link ends each that breaks. */
  #drain(announce: () => void): void {
    if (this.#state !== "open") return;
    this.#state = "draining";
    announce();
    this.#closeIfSpent();
  }

  /** Each call gets its own outcome first: only a refusal proves that it did not run. */
  #closeIfSpent(): void {
    if (this.#state === "draining" && this.#calls.size === 0) void this.close();
  }
}
