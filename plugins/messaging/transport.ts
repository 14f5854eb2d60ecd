import type { Card, Urgency } from "../../base/inbox-item.ts";
import type { Identity } from "../identity/index.ts";

export type { Card };

/** A message to a person. A model wrote its words, so a transport must send them as text, never as markup. */
export interface OutgoingMessage {
  /** The same on every transport and in every attempt. */
  id: string;
  urgency: Urgency;
  /** A short line: a subject, or a notification's title. */
  title?: string | undefined;
  /** All that the message says, as plain text, the card included. */
  text: string;
  /** For a transport that can show one in place of `text`. */
  card?: Card | undefined;
  /** A transport that cannot carry files names them in its text. It never fetches a URL itself. */
  attachments: readonly ({ name: string; mediaType: string } & ({ data: Uint8Array } | { url: string }))[];
}

/** One way to reach a person. */
export interface Transport {
  /** It names the transport in a person's addresses and preferences. */
  readonly name: string;
  /**
   * Makes one attempt, to an address that the developer gave. The runtime owns retries.
   * `from` is what the agent's definition declares as its `identity`, if anything.
   * It resolves with `delivered` only if the service says that the person's device has the message.
   * It rejects with a `TransportError`, whose message is stored and so must hold no secret. Any other
   * rejection counts as `unknown`.
   */
  send(
    message: OutgoingMessage,
    to: { address: string; from?: Identity | undefined; signal: AbortSignal },
  ): Promise<"sent" | "delivered">;
}

/**
 * What became of an attempt that failed. `retry`: it was certainly not sent, and may go later. `refused`:
 * it was not sent, and never will be. `unknown`: it may have been sent, so it is not tried again there.
 */
export type Failed = "retry" | "refused" | "unknown";

/** What a transport throws to say what became of a message that it failed to send. */
export class TransportError extends Error {
  override readonly name = "TransportError";
  readonly outcome: Failed;
  readonly retryAfterMs: number | undefined;

  constructor(
    outcome: Failed,
    message: string,
    options?: ErrorOptions & { retryAfterMs?: number | undefined },
  ) {
    super(message, options);
    this.outcome = outcome;
    this.retryAfterMs = Number.isFinite(options?.retryAfterMs) ? options?.retryAfterMs : undefined;
  }

  /** The command and a user's module may each load their own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): value is TransportError {
    return value instanceof Error && value.name === "TransportError";
  }
}
