// NATS micro services, for code that may not import the client.
import {
  type ConnectionOptions,
  createInbox,
  Events,
  type NatsConnection,
  type Service,
  type ServiceMsg,
} from "nats";
import { messageOf, SafepointError } from "../../base/error.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import { briefly, checkConnection, dial } from "./dial.ts";
import { explainFailure } from "./errors.ts";
import { traceIn } from "./headers.ts";

/** A request to an endpoint. It takes any number of replies, and none of them throws. */
export interface ServiceRequest {
  data: Uint8Array;
  trace: TraceHeaders | undefined;
  /** False if it was published with no reply subject. Replies then go nowhere. */
  wantsReply: boolean;
  reply(body: string): void;
  /** A reply with the micro framework's error headers. The description is one line. */
  replyError(error: { code: number; description: string; body: string }): void;
}

export interface Endpoint {
  name: string;
  subject: string;
  queue: string;
  metadata?: Record<string, string>;
  handle(request: ServiceRequest): void;
}

export interface Registration {
  name: string;
  version: string;
  description: string;
  metadata: Record<string, string>;
  endpoints: readonly Endpoint[];
}

export interface Instance {
  id: string;
  /** Resolves when it takes no more requests, whether it was stopped or has failed. */
  stopped: Promise<void>;
  /** Resolves once the requests that were on their way have reached their handlers. */
  stop(): Promise<void>;
}

interface HostOptions {
  connection: NatsConnection | undefined;
  client: ConnectionOptions;
  report(error: unknown): void;
  /** Hears that a lost server is back. */
  inform(message: string): void;
}

/** One connection, which any number of services share. A connection that was given is left open. */
export class ServiceHost {
  readonly #nats: NatsConnection;
  readonly #options: HostOptions;
  readonly #statuses: AsyncIterable<{ type: string; data: unknown }> & { stop?(): void };
  readonly #onReturn = new Set<() => void>();
  #maxPayload: number;
  #away = false;

  static async open(options: HostOptions): Promise<ServiceHost> {
    return new ServiceHost(
      options.connection ? checkConnection(options.connection) : await dial(options.client),
      options,
    );
  }

  private constructor(nats: NatsConnection, options: HostOptions) {
    if (!nats.info || nats.isClosed()) {
      throw new SafepointError("bus_unreachable", "The connection is closed. Give an open one.");
    }
    this.#nats = nats;
    this.#options = options;
    this.#maxPayload = nats.info.max_payload;
    this.#statuses = nats.status();
    this.#watch().catch(options.report);
  }

  /** The largest message that the server takes, in bytes and with its headers. */
  get maxPayload(): number {
    return this.#maxPayload;
  }

  /** Resolves once the server knows of every endpoint. */
  async register({ endpoints, ...config }: Registration): Promise<Instance> {
    const doing = `serve ${endpoints[0]?.subject}`;
    let service: Service | undefined;
    try {
      service = await this.#nats.services.add(config);
      for (const { name, handle, ...endpoint } of endpoints) {
        service.addEndpoint(name, { ...endpoint, handler: (_, message) => handle(this.#wrap(message)) });
      }
      await this.#nats.flush();
      if (service.isStopped) throw await service.stopped;
    } catch (error) {
      if (service) await briefly(service.stop());
      throw explainFailure(doing, error);
    }
    return this.#supervise(service, doing);
  }

  /** While the server is away it sends nothing, so that nothing piles up. */
  publish(subject: string, body: string): void {
    this.#send(() => this.#nats.publish(subject, body));
  }

  /** A fresh subject and the first message on it, which is `undefined` if the signal aborts before that. */
  expectOne(signal: AbortSignal): { subject: string; message: Promise<Uint8Array | undefined> } {
    const subject = createInbox(this.#options.client.inboxPrefix);
    const message = new Promise<Uint8Array | undefined>((resolve) => {
      if (signal.aborted || this.#nats.isClosed()) return resolve(undefined);
      const end = (data?: Uint8Array): void => {
        signal.removeEventListener("abort", abort);
        subscription.unsubscribe();
        resolve(data);
      };
      const abort = (): void => end();
      const subscription = this.#nats.subscribe(subject, {
        callback: (error, heard) => end(error ? undefined : heard.data),
      });
      signal.addEventListener("abort", abort);
    });
    return { subject, message };
  }

  /** Resolves at once if the server is there, or else when it is back or the signal aborts. */
  reachable(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (!this.#away || signal.aborted) return resolve();
      const end = (): void => {
        this.#onReturn.delete(end);
        signal.removeEventListener("abort", end);
        resolve();
      };
      this.#onReturn.add(end);
      signal.addEventListener("abort", end);
    });
  }

  async close(): Promise<void> {
    this.#statuses.stop?.();
    if (!this.#away && !this.#nats.isClosed()) await briefly(this.#nats.flush());
    if (!this.#options.connection) await this.#nats.close();
  }

  #supervise(service: Service, doing: string): Instance {
    let wanted = true;
    return {
      id: service.info().id,
      stopped: service.stopped.then((error) => {
        const cause = this.#nats.isClosed() ? new Error("the connection was closed") : error;
        if (wanted) this.#options.report(explainFailure(doing, cause));
      }),
      async stop() {
        wanted = false;
        await briefly(service.stop());
      },
    };
  }

  #wrap(message: ServiceMsg): ServiceRequest {
    return {
      data: message.data,
      trace: traceIn(message),
      wantsReply: Boolean(message.reply),
      reply: (body) => this.#send(() => message.respond(body)),
      replyError: ({ code, description, body }) =>
        this.#send(() => message.respondError(code, description, Buffer.from(body))),
    };
  }

  #send(publish: () => void): void {
    if (this.#away || this.#nats.isClosed()) return;
    try {
      publish();
    } catch (error) {
      this.#options.report(explainFailure("publish for a service", error));
    }
  }

  async #watch(): Promise<void> {
    for await (const { type, data } of this.#statuses) {
      if (type === Events.Disconnect && !this.#away) {
        this.#away = true;
        const problem = `Lost the NATS server at ${messageOf(data)}. Callers cannot reach the agents until it is back.`;
        this.#options.report(new SafepointError("bus_unreachable", problem));
      } else if (type === Events.Reconnect) {
        if (this.#away) this.#options.inform("The NATS server is back, and callers can reach the agents.");
        this.#away = false;
        this.#maxPayload = this.#nats.info?.max_payload ?? this.#maxPayload;
        for (const end of this.#onReturn) end();
      } else if (type === Events.Error && !this.#options.connection) {
        this.#options.report(explainFailure("serve agents", new Error(messageOf(data))));
      }
    }
  }
}
