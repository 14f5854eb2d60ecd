import { newId } from "../../base/id.ts";
import type { Draft } from "../../machines/output.ts";
import { tokensIn } from "../../machines/size.ts";
import type { Agent } from "../agent/agent.ts";
import type { ModelRequest } from "../model.ts";
import { Interruption } from "../model.ts";
import { appendEntry } from "./heard.ts";

const PARTS = ["reasoning", "text"] as const;
type Part = (typeof PARTS)[number];

export interface StreamOptions extends Pick<ModelRequest, "purpose"> {
  /** The reply may be thrown away, so its text is not streamed. */
  isTrial?: boolean | undefined;
  /** Takes all that the current attempt has written, each time that this changes. */
  onProgress?: ((written: { reasoning: string; text: string }) => void) | undefined;
}

/**
 * Sends a message's reasoning and text as deltas, and keeps them for a listener who joins midway. Pieces that come
 * together, as in one read from the network, go as one delta. None waits for a later one.
 */
export class TextStream {
  readonly isShown: boolean;
  readonly #agent: Agent;
  readonly #purpose: StreamOptions["purpose"];
  readonly #onProgress: StreamOptions["onProgress"];
  #draft: Draft | undefined;
  /** Kept so that `discard` works after `finish` too. */
  #finished: Draft | undefined;
  #text = "";
  #unsent = { reasoning: "", text: "" };
  reasoning = "";

  constructor(agent: Agent, { purpose, isTrial, onProgress }: StreamOptions) {
    this.#agent = agent;
    this.#purpose = purpose;
    this.isShown = !isTrial && (purpose === "turn" || purpose === "side");
    this.#onProgress = onProgress;
  }

  get tokens(): number {
    return tokensIn(this.reasoning + this.#text);
  }

  reason(text: string): void {
    this.reasoning += text;
    this.#report();
    this.#show("reasoning", text);
  }

  write(text: string): void {
    this.#text += text;
    this.#report();
    this.#show("text", text);
  }

  /** Returns the message's id. */
  finish(): string {
    this.#send();
    const draft = this.#draft;
    this.#draft = undefined;
    this.#finished = draft;
    if (draft) this.#agent.thinking.drafts.delete(draft);
    return draft?.messageId ?? newId();
  }

  restart(): void {
    this.discard();
    this.#text = "";
    this.reasoning = "";
    this.#report();
  }

  /** No message comes of the text. If the reason is an interrupt, the person has seen it, so the model keeps it. */
  discard(reason?: unknown): void {
    this.#send();
    const draft = this.#draft ?? this.#finished;
    if (!draft) return;
    this.finish();
    this.#finished = undefined;
    const { messageId, turnId, parallel } = draft;
    if (draft.reasoning) {
      const end = { messageId, turnId, parallel, offset: draft.reasoning.length, text: "", discarded: true };
      this.#agent.journal.emitDelta({ type: "reasoning", ...end });
    }
    if (draft.text === "") return;
    const text = draft.text.toWellFormed();
    const kept = reason instanceof Interruption && text.trim() !== "";
    this.#agent.write({ output: { type: "discarded", messageId, text, ...(kept && { kept }) } });
    if (kept) appendEntry(this.#agent, { type: "cutoff", id: messageId, text, parallel });
  }

  #show(part: Part, text: string): void {
    if (text === "" || !this.isShown) return;
    if (this.#unsent[part] === "") queueMicrotask(() => this.#send());
    this.#unsent[part] += text;
  }

  #send(): void {
    for (const part of PARTS) {
      const text = this.#unsent[part];
      if (text === "") continue;
      this.#unsent[part] = "";
      const draft = this.#draft ?? this.#startDraft();
      const { reasoning: _, answers, ...about } = draft;
      const before = draft[part] ?? "";
      draft[part] = before + text;
      const delta = { type: part, ...about, offset: before.length, text };
      this.#agent.journal.emitDelta(before ? delta : { ...delta, answers });
    }
  }

  #startDraft(): Draft {
    const { turn, thinking } = this.#agent;
    this.#draft = {
      messageId: newId(),
      text: "",
      ...turn,
      ...(this.#purpose === "side" && { parallel: true }),
    };
    thinking.drafts.add(this.#draft);
    return this.#draft;
  }

  #report(): void {
    this.#onProgress?.({ reasoning: this.reasoning, text: this.#text });
  }
}
