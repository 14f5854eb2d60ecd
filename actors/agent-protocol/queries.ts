import { SafepointError } from "../../machines/error.ts";
import type { Output } from "../../machines/output.ts";
import type { AgentHandle } from "../client/handle.ts";
import { Failure } from "./failure.ts";
import type { Settings } from "./options.ts";
import { readPrompt } from "./prompt.ts";
import type { ReplyStream } from "./stream.ts";

interface Options {
  agent: AgentHandle;
  /** The id of the prompt's event. */
  id: string;
  stream: ReplyStream;
  settings: Settings;
  report(error: unknown): void;
}

/** Puts the approvals and questions of one prompt's turn to its caller, as far as the developer allows. */
export class Queries {
  readonly #options: Options;
  /** By the id of the call that waits. Aborting one withdraws it. */
  readonly #open = new Map<string, { withdraw: AbortController; done: Promise<void> }>();
  readonly #asked = new Set<string>();

  constructor(options: Options) {
    this.#options = options;
  }

  /** Call it before the prompt is sent. It resolves when that has settled, or the stream has ended. */
  follow(): Promise<void> {
    return new Promise((resolve) => this.#read(resolve).catch(this.#options.report).finally(resolve));
  }

  /** A question is a background task, so its turn may end before the caller has replied. */
  async replied(): Promise<void> {
    await Promise.all([...this.#open.values()].map(({ done }) => done));
  }

  async #read(onSettled: () => void): Promise<void> {
    const { agent, id, stream } = this.#options;
    let arrived = false;
    // Set aside or preempted, a prompt is open while turns run that are not its own. No output says when
    // it rejoins one, so from then on its caller is asked nothing.
    let detached = false;
    for await (const news of agent.outputs({ signal: stream.signal })) {
      if (news.type === "settled" && news.id === id) {
        detached = true;
        onSettled();
      } else if (news.type === "input" || news.type === "verdict") {
        const strategy = news.type === "input" ? news.strategy : news.verdict;
        if (news.id === id) arrived = true;
        if (arrived && strategy === (news.id === id ? "parallel" : "preempt")) detached = true;
      } else if (news.type === "tool") this.#hear(news);
      else if (arrived && !detached && news.type === "approval") await this.#approval(news);
      else if (arrived && !detached && news.type === "outgoing") await this.#question(news);
    }
  }

  /** A call that has ended needs no reply, and one that has started needs no approval. */
  #hear({ callId, status }: Extract<Output, { type: "tool" }>): void {
    if (status !== "background" && status !== "notice") this.#open.get(callId)?.withdraw.abort();
  }

  async #approval(call: Extract<Output, { type: "approval" }>): Promise<void> {
    const { agent, id, settings } = this.#options;
    const { callId } = call;
    if (!settings.allow.approvals) return;
    // A held call keeps the turn from its next safe point, so a prompt that no longer waits was read before it.
    const { waiting, calls } = await agent.status();
    if (waiting.includes(id) || !calls.some((each) => each.id === callId && each.approval)) return;
    this.#ask(callId, {
      prompt: `${call.reason}\n${call.name} ${call.arguments}\nApprove this call? (yes/no)`,
      onReply: (text) => agent.approve({ callId, approved: /^(yes|y)$/i.test(text?.trim() ?? "") }),
      onSilence: () => agent.approve({ callId, approved: false, reason: "Nobody decided in time." }),
    });
  }

  async #question({ message }: Extract<Output, { type: "outgoing" }>): Promise<void> {
    const { agent, id, settings } = this.#options;
    // Its deliveries repeat the output, and those of an earlier turn's question must not count.
    const isNew = message.state === "sent" && message.deliveries.length === 0 && !this.#asked.has(message.id);
    if (!settings.allow.questions || !message.question || message.question.secret || !isNew) return;
    this.#asked.add(message.id);
    if ((await agent.status()).waiting.includes(id)) return;
    this.#ask(message.id, {
      prompt: message.text,
      onReply: async (text) => (text === undefined ? undefined : agent.answer({ id: message.id, text })),
    });
  }

  #ask(
    callId: string,
    query: { prompt: string; onReply(text: string | undefined): Promise<void>; onSilence?(): Promise<void> },
  ): void {
    const { stream, settings, report } = this.#options;
    const withdraw = new AbortController();
    let late = false;
    const stopTimer = settings.clock.after(settings.limits.queryMs, () => {
      late = true;
      withdraw.abort();
    });
    const done = stream
      .query(query.prompt, withdraw.signal)
      .finally(stopTimer)
      .then((reply) => (reply ? query.onReply(textOf(reply)) : late ? query.onSilence?.() : undefined))
      .catch((error: unknown) => {
        // The app or another caller of the same turn was quicker.
        if (!(error instanceof SafepointError && error.code === "invalid_request")) report(error);
      })
      .finally(() => this.#open.delete(callId));
    this.#open.set(callId, { withdraw, done });
  }
}

/** The protocol has no way to refuse a reply, so a malformed one says nothing. */
function textOf(reply: Uint8Array): string | undefined {
  try {
    return readPrompt(reply, { bytes: reply.length, attachments: true }).content;
  } catch (error) {
    if (error instanceof Failure) return undefined;
    throw error;
  }
}
