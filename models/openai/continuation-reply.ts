import type { ModelReply, ModelRequest } from "../../actors/index.ts";

type Listener = Pick<ModelRequest, "onText" | "onReasoning">;

/** The server's reply began as text, which may be the reasoning in the wrong field. */
export class NotContinued extends Error {}

/**
 * Reads a reply that goes on from a prefix of reasoning. The listener gets only what is new, whether or not the
 * server repeats the prefix: the runtime has that already, and would keep it twice at the next interrupt.
 */
export class ContinuedReply {
  readonly #prefix: string;
  readonly #target: Listener;
  /** The reasoning so far, for as long as it may be an echo. */
  #held: string | undefined = "";
  #added = "";
  #hasBegun = false;

  readonly listener: Listener = {
    onReasoning: (piece) => this.#reason(piece),
    onText: (piece) => {
      if (this.#hasBegun) this.#target.onText(piece);
      else if (piece.trim()) throw new NotContinued();
    },
  };

  constructor(prefix: string, target: Listener) {
    this.#prefix = prefix.trim();
    this.#target = target;
  }

  /** Whether anything has been passed on. */
  get hasBegun(): boolean {
    return this.#hasBegun;
  }

  finish(reply: ModelReply, kept: string): ModelReply {
    const added = this.#added + (this.#held ?? "");
    const whole = { ...reply, reasoning: kept + added };
    // Later requests hold the note again, so only the rest goes back with the message.
    if (reply.native) whole.native = { ...reply.native, fields: { reasoning_content: added } };
    return whole;
  }

  #reason(piece: string): void {
    let fresh = piece;
    if (this.#held !== undefined) {
      this.#held += piece;
      const start = this.#held.trimStart();
      const echoed = start.startsWith(this.#prefix);
      if (!echoed && this.#prefix.startsWith(start)) return;
      fresh = echoed ? start.slice(this.#prefix.length) : this.#held;
      this.#held = undefined;
    }
    this.#added += fresh;
    if (this.#hasBegun) this.#target.onReasoning?.(fresh);
    else if (fresh.trim()) {
      this.#hasBegun = true;
      this.#target.onReasoning?.(this.#added);
    }
  }
}
