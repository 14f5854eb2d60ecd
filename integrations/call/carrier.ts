import type { LineEvent } from "../../machines/call/line-event.ts";

/** A telephone service that turns speech into text and back. Any worker may get any of its requests. */
export interface Carrier {
  /** Takes calls until `link.signal` aborts. It is called again for each runtime that starts. */
  listen(link: CarrierLink): void;
  /** Starts a call, and resolves with its id before anyone answers. The carrier ends it after `limitMs`. It must not retry. */
  dial(call: { to: string; reference: string; limitMs: number }): Promise<string>;
  /**
   * Ends a call, even one that still rings or has been transferred. It resolves if the call has ended already. If it
   * rejects, it is called again with backoff, for four hours.
   */
  hangUp(id: string): Promise<void>;
}

/** How a call, or a transfer, has ended. */
export type CallOutcome = "completed" | "busy" | "no-answer" | "failed";

/** One call: the carrier's `id`, and the `reference` that `dial` was given or `incoming` returned: its agent's name. */
export interface CallRef {
  id: string;
  reference: string;
}

/** What a carrier tells the runtime. It must first have checked that the request is the service's own. */
export interface CarrierLink {
  readonly signal: AbortSignal;
  /** Someone is calling. It resolves with a reference for the call, or with nothing to refuse it. */
  incoming(call: { id: string; from: string; to: string }): Promise<string | undefined>;
  /**
   * A line is open: at the start of a call, after a lost connection, or after a `transfer` with that outcome.
   * Give the line's events to the function that it returns.
   */
  connected(call: CallRef & { transfer?: CallOutcome | undefined }, line: Line): (event: LineEvent) => void;
  /** The call is over. It may be told more than once. */
  ended(call: CallRef, outcome: CallOutcome): Promise<void>;
  /** Logs an error that no caller would see. */
  report(error: unknown): void;
}

/** One connection to a live call. Its methods never throw, and do nothing once it has closed. */
export interface Line {
  /** Adds text to the utterance, and with `last` completes it. The next one starts after `played` or `interrupted`. */
  say(text: string, options: { last: boolean }): void;
  /** Digits, `*`, `#`, and `w` for a short pause. */
  press(keys: string): void;
  /** Connects the other party to this number, and closes the line. If they stay on the call after that, a new line opens. */
  transfer(to: string): void;
  hangUp(): void;
  /** Closes the line and keeps the call, so that the carrier connects again, perhaps to another worker. */
  release(): void;
}
