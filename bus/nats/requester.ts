import {
  type ApiError,
  type ConnectionOptions,
  createInbox,
  ErrorCode,
  type Msg,
  type MsgHdrs,
  type NatsConnection,
  NatsError,
} from "nats";

const SWEEP_MS = 250;

interface Pending {
  subject: string;
  deadline: number;
  resolve(reply: Msg): void;
  reject(error: unknown): void;
}

/**
 * Makes the JetStream requests of the hot path. The client's own `request` sets a timer and builds an
 * `Error` for each one, even one that succeeds, which was a third of a busy worker's time in the client.
 */
export class Requester {
  readonly #nats: NatsConnection;
  readonly #timeoutMs: number;
  readonly #inbox: string;
  /** By reply subject, in the order of their deadlines. */
  readonly #pending = new Map<string, Pending>();
  readonly #stopListening: () => void;
  #count = 0;
  #sweeper: NodeJS.Timeout | undefined;
  #failure: unknown;

  constructor(nats: NatsConnection, timeoutMs: number) {
    this.#nats = nats;
    this.#timeoutMs = timeoutMs;
    this.#inbox = createInbox((nats as { options?: ConnectionOptions }).options?.inboxPrefix);
    const subscription = nats.subscribe(`${this.#inbox}.*`, {
      callback: (error, reply) => (error ? this.close(error) : this.#take(reply.subject)?.resolve(reply)),
    });
    this.#stopListening = () => subscription.unsubscribe();
  }

  /** The JSON of the answer, whose `error` is JetStream's refusal. It rejects if there is no answer. */
  async ask<Answer>(
    subject: string,
    body: Uint8Array | string,
    headers?: MsgHdrs,
  ): Promise<Answer & { error?: ApiError }> {
    return (await this.request(subject, body, headers)).json();
  }

  async request(subject: string, body: Uint8Array | string, headers?: MsgHdrs): Promise<Msg> {
    const reply = await new Promise<Msg>((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const replyTo = `${this.#inbox}.${this.#count++}`;
      this.#nats.publish(subject, body, { reply: replyTo, headers });
      this.#pending.set(replyTo, { subject, deadline: performance.now() + this.#timeoutMs, resolve, reject });
      this.#sweeper ??= setTimeout(() => this.#sweep(), SWEEP_MS);
    });
    if (reply.headers?.code === 503) throw NatsError.errorForCode(ErrorCode.NoResponders);
    return reply;
  }

  /** The server has refused to publish on this subject, so no answer will come. */
  deny(subject: string): void {
    const error = new NatsError(
      `Permissions Violation for Publish to "${subject}"`,
      ErrorCode.PermissionsViolation,
    );
    for (const [replyTo, each] of this.#pending)
      if (each.subject === subject) this.#take(replyTo)?.reject(error);
  }

  close(error: unknown = NatsError.errorForCode(ErrorCode.ConnectionClosed)): void {
    this.#failure ??= error;
    this.#stopListening();
    clearTimeout(this.#sweeper);
    for (const replyTo of this.#pending.keys()) this.#take(replyTo)?.reject(error);
  }

  #take(replyTo: string): Pending | undefined {
    const pending = this.#pending.get(replyTo);
    this.#pending.delete(replyTo);
    return pending;
  }

  #sweep(): void {
    for (const [replyTo, { deadline }] of this.#pending) {
      if (deadline > performance.now()) break;
      this.#take(replyTo)?.reject(NatsError.errorForCode(ErrorCode.Timeout));
    }
    this.#sweeper = this.#pending.size > 0 ? setTimeout(() => this.#sweep(), SWEEP_MS) : undefined;
  }
}
