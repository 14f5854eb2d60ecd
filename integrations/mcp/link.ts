import type { Transport } from "@modelcontextprotocol/client";

/** The longest message that is read. In base64 it holds a file of the default `attachmentBytes`. */
export const MESSAGE_BYTES = 32 * 2 ** 20;

/** The protocol's own words: "modern" is revision 2026-07-28, and "legacy" is those that begin with `initialize`. */
export type Era = "modern" | "legacy";

/**
 * The SDK's transport, and what its own do not tell. A link that can no longer get the answer to a request
 * rejects its `send` or calls `onclose`, so that no call hangs. `close()` may be called twice, and never rejects.
 */
export interface Link extends Transport {
  /** The eras to try, in this order. */
  readonly eras: readonly Era[];
  /** Why it closed by itself. This is for the developer, and not for the model. */
  readonly closeReason?: string;
  /** Called when there is reason to ask whether the server still lives. */
  ondoubt?: () => void;
  /** Called when notifications reach it again, after a time in which some may have been lost. */
  ongap?: () => void;
}

/** A request that the server cannot have acted on. */
export class Undelivered extends Error {}

/** The server has forgotten the session, and so refused the request. */
export class Expired extends Undelivered {}

/** The server refused the request because it gets too many. */
export class Busy extends Undelivered {}
