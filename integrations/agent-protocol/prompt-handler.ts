import { randomUUID } from "node:crypto";
import type { AgentHandle, Strategy } from "../../actors/index.ts";
import { hasCode } from "../../base/error.ts";
import type { ServiceHost, ServiceRequest } from "../../bus/nats/service.ts";
import { underTrace } from "../telemetry/propagation.ts";
import { answerIn, ProtocolFailure } from "./failure.ts";
import type { Settings } from "./options.ts";
import { type Prompt, readPrompt } from "./prompt.ts";
import { Queries } from "./queries.ts";
import { ReplyStream } from "./stream.ts";

export interface HandlerContext {
  host: ServiceHost;
  settings: Settings;
  report(error: unknown): void;
}

type Verb = "prompt" | "interrupt";

/** Handles one agent's prompt and interrupt requests, and ends each one's reply stream. */
export class PromptHandler {
  /** The largest request that it takes. */
  readonly requestBytes: number;
  readonly #agent: AgentHandle;
  readonly #context: HandlerContext;
  readonly #streams = new Map<ReplyStream, Promise<void>>();
  /** Counted apart, so that a flood of prompts cannot keep an interrupt out. */
  readonly #waiting: Record<Verb, number> = { prompt: 0, interrupt: 0 };

  constructor(agent: AgentHandle, context: HandlerContext) {
    const { maxPayload } = context.host;
    this.requestBytes = Math.min(context.settings.limits.requestBytes ?? maxPayload, maxPayload);
    this.#agent = agent;
    this.#context = context;
  }

  take(verb: Verb, request: ServiceRequest): void {
    const stream = new ReplyStream(request, this.#context.host, this.#context.settings);
    const work = underTrace(request.trace, () =>
      verb === "prompt" ? this.#prompt(request.data, stream) : this.#interrupt(request.data, stream),
    );
    const ended = work
      .then(
        () => undefined,
        (error: unknown) => (stream.signal.aborted ? undefined : this.#explain(error)),
      )
      .then(async (failure) => {
        await stream.reachable();
        stream.end(failure);
        this.#streams.delete(stream);
      });
    this.#streams.set(stream, ended);
  }

  /** Resolves once the streams that are open now have ended, and the calls that they left undecided are refused. */
  async finished(): Promise<void> {
    await Promise.all(this.#streams.values());
  }

  /** Ends the open streams. Their prompts stay with the agent. */
  endStreams(): void {
    for (const stream of this.#streams.keys()) stream.end(new ProtocolFailure("closing"));
  }

  async #prompt(data: Uint8Array, stream: ReplyStream): Promise<void> {
    const { strategy } = this.#context.settings;
    await this.#converse(this.#read("prompt", data), { verb: "prompt", strategy, stream });
  }

  async #interrupt(data: Uint8Array, stream: ReplyStream): Promise<void> {
    const halt = (): Promise<unknown> => this.#agent.interrupt({ source: this.#context.settings.source });
    if (data.length <= this.requestBytes && Buffer.from(data).toString().trim() === "") {
      stream.accept();
      await halt();
      return;
    }
    try {
      await this.#converse(this.#read("interrupt", data), { verb: "interrupt", strategy: "cancel", stream });
    } catch (error) {
      // The interrupt was refused, but its sender wanted something urgent, so halt to be safe.
      if (wasRefused(error)) await halt();
      throw error;
    }
  }

  #read(verb: Verb, data: Uint8Array): Prompt {
    const { allow, limits } = this.#context.settings;
    const prompt = readPrompt(data, { bytes: this.requestBytes, attachments: allow.attachments });
    if (this.#waiting[verb] >= limits.streams) throw new ProtocolFailure("too_many_streams");
    return prompt;
  }

  /**
   * Only the text that settles the event is sent. A `response` chunk cannot be taken back, and until then
   * streamed text may be another turn's, may precede a tool call, or may be discarded.
   */
  async #converse(
    prompt: Prompt,
    { verb, strategy, stream }: { verb: Verb; strategy: Strategy | undefined; stream: ReplyStream },
  ): Promise<void> {
    const { settings, report } = this.#context;
    const { source, allow } = settings;
    const agent = this.#agent;
    const id = randomUUID();
    stream.accept();
    this.#waiting[verb]++;
    const asks = stream.hasCaller && (allow.approvals || allow.questions);
    const queries = asks ? new Queries({ agent, id, stream, settings, report }) : undefined;
    const following = queries?.follow();
    try {
      const outcome = await agent.ask(prompt, { id, source, strategy, signal: stream.signal });
      await following;
      await stream.reachable();
      stream.respond(answerIn(outcome));
      await queries?.replied();
    } finally {
      this.#waiting[verb]--;
      if (stream.signal.aborted) await following?.then(() => queries?.replied());
    }
  }

  #explain(error: unknown): ProtocolFailure {
    if (error instanceof ProtocolFailure) return error;
    if (hasCode(error, "invalid_event")) return new ProtocolFailure("bad_request", error.message);
    if (hasCode(error, "closed")) return new ProtocolFailure("closing");
    this.#context.report(error);
    return new ProtocolFailure("internal");
  }
}

const wasRefused = (error: unknown): boolean =>
  hasCode(error, "invalid_event") ||
  (error instanceof ProtocolFailure &&
    (error.reason === "bad_request" || error.reason === "too_many_streams"));
