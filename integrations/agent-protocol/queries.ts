import type { AgentHandle, Output } from "../../actors/index.ts";
import { hasCode, SafepointError } from "../../base/error.ts";
import { explain } from "../../base/validation.ts";
import { answerSchema } from "../../plugins/messaging/index.ts";
import { ProtocolFailure } from "./failure.ts";
import type { Settings } from "./options.ts";
import { readPrompt } from "./prompt.ts";
import type { ReplyStream } from "./stream.ts";

/** A program that always gives the same bad reply must not be asked for ever. */
const MOST_ATTEMPTS = 3;

interface Query {
  prompt: string;
  /** Resolves with what is wrong with the reply, if the caller should try again. */
  onReply(reply: string | ProtocolFailure): Promise<ProtocolFailure | undefined>;
  /** The time is up, or the stream has ended. */
  onSilence?(reason: string): Promise<void>;
}

interface Options {
  agent: AgentHandle;
  /** The id of the prompt's event. */
  id: string;
  stream: ReplyStream;
  settings: Settings;
  report(error: unknown): void;
}

/** Asks a prompt's caller for the approvals and answers that its turn needs, as far as the developer allows. */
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
    const { agent, id, stream, settings } = this.#options;
    /** The calls that the model made while it was answering the prompt. */
    const calls = new Set<string>();
    for await (const update of agent.outputs({ signal: stream.signal })) {
      if ("callId" in update && "answers" in update && update.answers?.includes(id) && isNewCall(update))
        calls.add(update.callId);
      if (update.type === "settled" && update.id === id) {
        calls.clear();
        onSettled();
      } else if (update.type === "tool") this.#hear(update);
      else if (update.type === "decision") this.#open.get(update.callId)?.withdraw.abort();
      else if (update.type === "approval" && calls.has(update.callId)) await this.#approval(update);
      else if (update.type === "outgoing" && settings.allow.questions && calls.has(update.message.id))
        await this.#question(update);
    }
  }

  /** A call that has ended needs no reply, and one that has started needs no approval. */
  #hear({ callId, status }: Extract<Output, { type: "tool" }>): void {
    if (status !== "background" && status !== "notice") this.#open.get(callId)?.withdraw.abort();
  }

  async #approval(call: Extract<Output, { type: "approval" }>): Promise<void> {
    const { agent, settings } = this.#options;
    const { callId } = call;
    if (!settings.allow.approvals) return;
    const { calls } = await agent.status();
    if (!calls.some((each) => each.id === callId && each.approval)) return;
    this.#ask(callId, {
      prompt: `${call.reason}\n${call.name} ${call.arguments}\nApprove this call? (yes/no)`,
      async onReply(reply) {
        await agent.approve({
          callId,
          approved: typeof reply === "string" && /^(yes|y)$/i.test(reply.trim()),
          by: "the prompt's caller",
        });
        return undefined;
      },
      onSilence: (reason) => agent.approve({ callId, approved: false, reason }),
    });
  }

  async #question({ message }: Extract<Output, { type: "outgoing" }>): Promise<void> {
    const { agent } = this.#options;
    // Each delivery of a message repeats this output. Only a new question counts, or one from an earlier turn would
    // be asked again.
    const isNew = message.state === "sent" && message.deliveries.length === 0 && !this.#asked.has(message.id);
    if (!message.question || message.question.secret || !isNew) return;
    this.#asked.add(message.id);
    // It may have been answered by now.
    const { tasks } = await agent.status();
    if (!tasks.some(({ id, state }) => id === message.id && state === "running")) return;
    this.#ask(message.id, {
      prompt: message.text,
      async onReply(reply) {
        if (reply instanceof ProtocolFailure) return reply;
        const { data, error } = answerSchema.safeParse({ id: message.id, text: reply });
        if (!data) return new ProtocolFailure("bad_request", explain(error));
        await agent.answer(data);
        return undefined;
      },
    });
  }

  #ask(callId: string, query: Query): void {
    const { stream, settings, report } = this.#options;
    const withdraw = new AbortController();
    let late = false;
    const stopTimer = settings.clock.after(settings.limits.queryMs, () => {
      late = true;
      withdraw.abort();
    });

    async function converse(): Promise<void> {
      let fault: ProtocolFailure | undefined;
      for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        const prompt = fault ? `That reply was not taken (${fault.message}).\n${query.prompt}` : query.prompt;
        const reply = await stream.query(prompt, withdraw.signal);
        if (!reply && late) return query.onSilence?.("Nobody decided in time.");
        if (!reply)
          return withdraw.signal.aborted ? undefined : query.onSilence?.("Nobody was left to decide.");
        fault = await query.onReply(textOf(reply));
        if (!fault) return;
      }
      const problem = `A caller gave ${MOST_ATTEMPTS} replies that could not be taken, so question ${callId} stays in the inbox.`;
      report(new SafepointError("invalid_request", problem, { cause: fault }));
    }

    const done = converse()
      .catch((error: unknown) => {
        // The app or another caller of the same turn was quicker.
        if (!hasCode(error, "invalid_request")) report(error);
      })
      .finally(() => {
        stopTimer();
        this.#open.delete(callId);
      });
    this.#open.set(callId, { withdraw, done });
  }
}

function textOf(reply: Uint8Array): string | ProtocolFailure {
  try {
    return readPrompt(reply, { bytes: reply.length, attachments: true }).content;
  } catch (error) {
    if (error instanceof ProtocolFailure) return error;
    throw error;
  }
}

const isNewCall = (output: Output): boolean =>
  output.type === "approval" || (output.type === "tool" && output.status === "started");
