import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { SafepointError } from "../../base/error.ts";
import { clip } from "../../base/text.ts";
import type { ServiceHost, ServiceRequest } from "../../bus/nats/service.ts";
import { chunk, responseChunks } from "./chunks.ts";
import { every } from "./every.ts";
import { ProtocolFailure } from "./failure.ts";
import type { Settings } from "./options.ts";

/** A third of the silence after which callers are advised to give up. */
const KEEP_ALIVE_MS = 20_000;

const ERROR_HEADER_BYTES = 200;
const LONGEST_DETAIL = 1000;

/** The replies to one request: an ack, chunks, perhaps an error, the terminator, and then nothing. */
export class ReplyStream {
  readonly #request: ServiceRequest;
  readonly #host: ServiceHost;
  readonly #settings: Settings;
  readonly #ending = new AbortController();
  #hasResponded = false;

  constructor(request: ServiceRequest, host: ServiceHost, settings: Settings) {
    this.#request = request;
    this.#host = host;
    this.#settings = settings;
    setMaxListeners(0, this.signal);
  }

  /** Aborts when the stream has ended. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get hasCaller(): boolean {
    return this.#request.wantsReply;
  }

  accept(): void {
    const { clock, limits } = this.#settings;
    this.#send(chunk("status", "ack"));
    // A stream has exactly one ack, so a keep-alive needs a status of its own.
    const stopKeepAlive = every(clock, KEEP_ALIVE_MS, () => this.#send(chunk("status", "working")));
    // Nothing tells us that a caller has gone, so this is what frees its stream.
    const stopDeadline = clock.after(limits.streamMs, () => this.end(new ProtocolFailure("timeout")));
    this.signal.addEventListener("abort", () => {
      stopKeepAlive();
      stopDeadline();
    });
  }

  /** What is sent while the server is away is lost, so what matters waits for this. */
  reachable(): Promise<void> {
    return this.#host.reachable(this.signal);
  }

  respond(text: string): void {
    this.#hasResponded = true;
    for (const each of responseChunks(text, this.#host.maxPayload)) this.#send(each);
  }

  /** Resolves with the caller's reply, or with `undefined` if `signal` aborts or the stream ends first. */
  async query(prompt: string, signal: AbortSignal): Promise<Uint8Array | undefined> {
    await this.reachable();
    if (signal.aborted || this.signal.aborted) return undefined;
    const waiting = new AbortController();
    const stop = (): void => waiting.abort();
    for (const each of [signal, this.signal])
      each.addEventListener("abort", stop, { signal: waiting.signal });
    try {
      const { subject, message } = this.#host.expectOne(waiting.signal);
      const query = chunk("query", { id: randomUUID(), reply_subject: subject, prompt });
      // It is never clipped: a caller must not approve arguments that it has not seen.
      if (Buffer.byteLength(query) > this.#host.maxPayload) {
        const problem =
          "A query is over the server's max_payload, so its caller was not asked. Decide it in the app.";
        throw new SafepointError("bus_failed", problem);
      }
      this.#send(query);
      return await message;
    } finally {
      stop();
    }
  }

  /** An error stands in place of an answer, so none follows one. */
  end(failure?: ProtocolFailure): void {
    if (this.signal.aborted) return;
    if (failure && !this.#hasResponded) {
      const { code, description, reason, message } = failure;
      const full = JSON.stringify({ error: reason, message: clip(message, LONGEST_DETAIL) });
      const fits = Buffer.byteLength(full) + ERROR_HEADER_BYTES <= this.#host.maxPayload;
      this.#request.replyError({ code, description, body: fits ? full : JSON.stringify({ error: reason }) });
    }
    this.#send("");
    this.#ending.abort();
  }

  #send(body: string): void {
    if (!this.signal.aborted) this.#request.reply(body);
  }
}
