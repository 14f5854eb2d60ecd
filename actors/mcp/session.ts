import type { Progress } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { messageOf } from "../../machines/error.ts";
import { within } from "../clock.ts";
import { packageVersion } from "../version.ts";
import { Busy, Expired, type Link, Undelivered } from "./link.ts";
import { Client, McpError, ToolListChangedNotificationSchema } from "./sdk.ts";

/** The SDK cannot do without a timeout, and its default is a minute. This is the longest that a timer takes. */
const UNTIMED = 2 ** 31 - 1;
const MOST_PAGES = 1000;

// The SDK's own schemas would refuse a whole list for one odd tool, and a whole result for one odd part.
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });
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

/** One MCP session, from `initialize` to its end. It is never opened again. */
export class Session {
  /** Resolves once it has ended, and nothing of it is left. */
  readonly gone: Promise<void>;
  readonly #client = new Client({ name: "safepoint", version: packageVersion() });
  readonly #link: Link;
  readonly #events: SessionEvents;
  readonly #calls = new Set<AbortController>();
  #state: "opening" | "open" | "draining" | "ended" = "opening";
  #probing = false;

  constructor(link: Link, events: SessionEvents) {
    this.#link = link;
    this.#events = events;
    link.ondoubt = () => void this.#probe();
    this.gone = new Promise((resolve) => {
      this.#client.onclose = () => {
        this.#lose(link.obituary ?? "The connection was closed.");
        resolve(link.close());
      };
    });
    this.#client.setNotificationHandler(ToolListChangedNotificationSchema, events.onToolsChanged);
  }

  /** Resolves with the server's tools. */
  async open(ms: number): Promise<unknown[]> {
    // A timeout of the SDK's would cancel `initialize`, which the protocol forbids.
    const opening = this.#client
      .connect(this.#link, { timeout: UNTIMED })
      .then(() => this.listTools(UNTIMED));
    try {
      if (!(await within(ms, opening))) throw new Error(`It did not answer within ${ms} ms (connectMs).`);
      if (this.#state !== "opening") throw new Error("The connection was closed.");
      this.#state = "open";
      return await opening;
    } catch (error) {
      throw new Error(this.#link.obituary ?? messageOf(error));
    }
  }

  async listTools(timeout: number): Promise<unknown[]> {
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const tools: unknown[][] = [];
    const seen = new Set<string | undefined>();
    for (let cursor: string | undefined; !seen.has(cursor); ) {
      if (seen.add(cursor).size > MOST_PAGES)
        throw new Error(`Its list of tools has over ${MOST_PAGES} pages.`);
      const params = cursor === undefined ? {} : { cursor };
      const page = await this.#client.request({ method: "tools/list", params }, pageSchema, {
        timeout: Math.min(timeout, UNTIMED),
      });
      tools.push(page.tools);
      cursor = page.nextCursor ?? undefined;
    }
    return tools.flat();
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
    // The SDK never lets go of a signal, and would cancel a request that has long been answered.
    const request = new AbortController();
    const cancel = (): void => request.abort("The call was stopped.");
    signal.addEventListener("abort", cancel);
    this.#calls.add(request);
    try {
      return await this.#client.request(
        { method: "tools/call", params: { name, arguments: input } },
        anyResult,
        {
          signal: request.signal,
          onprogress: onProgress,
          timeout: UNTIMED,
        },
      );
    } catch (error) {
      if (error instanceof Expired) this.#drain(this.#events.onExpired);
      if (!(error instanceof McpError)) throw error;
      throw request.signal.aborted ? new Error(request.signal.reason) : new Rejection(error.message);
    } finally {
      signal.removeEventListener("abort", cancel);
      this.#calls.delete(request);
      this.#closeIfSpent();
    }
  }

  /** Cancels the calls that still run. */
  close(reason = "The connection was closed."): Promise<void> {
    this.#state = "ended";
    for (const request of this.#calls) request.abort(reason);
    return this.#link.close();
  }

  async #probe(): Promise<void> {
    if (this.#probing || this.#state !== "open") return;
    this.#probing = true;
    try {
      await this.#client.ping();
    } catch (error) {
      // A server that is slow, that sheds load or that knows no ping is still there, and may finish its calls.
      const lives = error instanceof McpError || error instanceof Busy;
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
