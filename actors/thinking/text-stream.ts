import { newId } from "../../base/id.ts";
import type { Draft } from "../../machines/output.ts";
import { tokensIn } from "../../machines/size.ts";
import type { Agent } from "../agent/agent.ts";
import type { ModelRequest } from "../model.ts";

export interface StreamOptions extends Pick<ModelRequest, "purpose"> {
  /** The reply may be thrown away, so its text is not streamed. */
  isTrial?: boolean | undefined;
  /** Takes all that the current attempt has written, each time that this changes. */
  onProgress?: ((written: { reasoning: string; text: string }) => void) | undefined;
}

/**
 * Sends a message's text as deltas, and keeps it for a listener who joins midway. Pieces that come
 * together, as in one read from the network, go as one delta. None waits for a later one.
 */
export class TextStream {
  readonly #agent: Agent;
  readonly #purpose: StreamOptions["purpose"];
  readonly #isShown: boolean;
  readonly #onProgress: StreamOptions["onProgress"];
  #draft: Draft | undefined;
  #text = "";
  #unsent = "";
  reasoning = "";

  constructor(agent: Agent, { purpose, isTrial, onProgress }: StreamOptions) {
    this.#agent = agent;
    this.#purpose = purpose;
    this.#isShown = !isTrial && (purpose === "turn" || purpose === "side");
    this.#onProgress = onProgress;
  }

  get tokens(): number {
    return tokensIn(this.reasoning + this.#text);
  }

  reason(text: string): void {
    this.reasoning += text;
    this.#report();
  }

  write(text: string): void {
    this.#text += text;
    this.#report();
    if (text === "" || !this.#isShown) return;
    if (this.#unsent === "") queueMicrotask(() => this.#send());
    this.#unsent += text;
  }

  /** Returns the message's id. */
  finish(): string {
    this.#send();
    const draft = this.#draft;
    this.#draft = undefined;
    if (draft) this.#agent.thinking.drafts.delete(draft);
    return draft?.messageId ?? newId();
  }

  restart(): void {
    this.discard();
    this.#text = "";
    this.reasoning = "";
    this.#report();
  }

  discard(): void {
    this.#send();
    const text = this.#draft?.text;
    if (text) this.#agent.write({ output: { type: "discarded", messageId: this.finish(), text } });
  }

  #send(): void {
    const text = this.#unsent;
    if (text === "") return;
    this.#unsent = "";
    if (!this.#draft) {
      this.#draft = { messageId: newId(), text: "", ...(this.#purpose === "side" && { parallel: true }) };
      this.#agent.thinking.drafts.add(this.#draft);
    }
    const offset = this.#draft.text.length;
    this.#draft.text += text;
    this.#agent.journal.emitDelta({ type: "text", ...this.#draft, offset, text });
  }

  #report(): void {
    this.#onProgress?.({ reasoning: this.reasoning, text: this.#text });
  }
}
