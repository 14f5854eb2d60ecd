import type { Server } from "../servers/server.ts";

/** What each subject is made from. */
export interface Setup {
  /** The mock server. It takes any key. */
  baseURL: string;
  /** The body of the one tool. */
  work(input: { id: string }, signal: AbortSignal | undefined): Promise<string>;
}

/** What a subject that stores its conversations needs besides. */
export interface Storage {
  name: string;
  /** A folder that lasts as long as the run. */
  dir: string;
  server?: Pick<Server, "address" | "adminAddress">;
}

/**
 * How an interrupt is made: with only what the library offers, with the code that an application would add
 * to make up for it, by a plain NATS client, or by resolving one of Restate's awakeables.
 */
export type Variant = "unaided" | "with glue" | "from a NATS publisher" | "by an awakeable";

export interface Conversation {
  /** Starts a turn, and resolves once the model has replied without a call. */
  send(text: string): Promise<void>;
  /** Stops the turn, and has the model answer this instead. */
  interrupt(text: string): Promise<void>;
}

export interface Subject {
  /** It stores conversations by their ids, so an application need not keep them. */
  stores?: boolean;
  open(options: { onText(text: string): void; variant: Variant }): Conversation;
}
