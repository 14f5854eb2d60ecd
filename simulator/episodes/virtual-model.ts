import type { Model, ModelReply, ModelRequest } from "../../actors/model.ts";
import { sleep } from "../../base/clock.ts";
import { tokensIn } from "../../machines/size.ts";
import { sum } from "../statistics.ts";
import { CallIds, type Observation } from "./observation.ts";
import { withoutMarkers } from "./without-markers.ts";

const LATENCY_MS = 1000;
const MS_PER_TOKEN = 20;
/** A reply is streamed in this many pieces. */
const PIECES = 16;

/** One model call that has been answered. */
export interface Exchange {
  observation: Observation;
  reply: ModelReply;
  at: number;
  /** The runtime got the whole reply. */
  delivered: boolean;
}

/** A model call that waits for its reply. Virtual time stands still meanwhile. */
export interface Question {
  observation: Observation;
  /** Starts to stream the reply, and returns how long that will take. */
  answer(reply: ModelReply): number;
}

/**
 * The model that the runtime sees. It holds each call until it is given a whole reply, and then streams that at a
 * fixed rate in virtual time. So real latency counts for nothing, and an interrupt can still land in mid-thought.
 * Continuous thinking then keeps the reasoning that had been streamed.
 */
export class VirtualModel implements Model {
  readonly exchanges: Exchange[] = [];
  readonly #ids = new CallIds();
  readonly #markers: boolean;
  readonly #waiting: { request: ModelRequest; resolve(reply: Promise<ModelReply>): void }[] = [];

  constructor({ markers }: { markers: boolean }) {
    this.#markers = markers;
  }

  generate(request: ModelRequest): Promise<ModelReply> {
    return new Promise((resolve) => this.#waiting.push({ request, resolve }));
  }

  /** The oldest call that the runtime still wants answered. */
  take(): Question | undefined {
    const waiting = this.#waiting.shift();
    if (!waiting) return undefined;
    const { request, resolve } = waiting;
    if (request.signal.aborted) {
      resolve(Promise.reject(request.signal.reason));
      return this.take();
    }
    const seen = this.#ids.observe(request);
    const observation = this.#markers ? seen : withoutMarkers(seen);
    return {
      observation,
      answer: (reply) => {
        const exchange = { observation, reply, at: request.clock.now(), delivered: false };
        this.exchanges.push(exchange);
        const ms = LATENCY_MS + MS_PER_TOKEN * outputTokensOf(reply);
        resolve(
          stream(reply, request, ms).then(() => {
            exchange.delivered = true;
            return this.#ids.restore(reply);
          }),
        );
        return ms;
      },
    };
  }
}

const writingOf = ({ reasoning = "", text, calls }: ModelReply): string =>
  reasoning + text + calls.map((call) => call.name + call.arguments).join("");

/** The server's count comes first, since it includes reasoning that is hidden from us. */
export const outputTokensOf = (reply: ModelReply): number =>
  reply.usage?.outputTokens ?? tokensIn(writingOf(reply));

/** Always an estimate, so that a server's cache or template does not change a reward. */
export const inputTokensOf = ({ instructions, messages, tools }: Observation): number =>
  tokensIn(instructions + JSON.stringify(tools)) +
  sum(
    messages.map((each) =>
      tokensIn(each.role === "assistant" ? writingOf({ ...each, reasoning: "" }) : each.text),
    ),
  );

async function stream(reply: ModelReply, request: ModelRequest, ms: number): Promise<void> {
  const { reasoning = "", text } = reply;
  const { length } = writingOf(reply);
  // Nothing reads a verdict before its end.
  const pieces = request.purpose === "router" ? 1 : PIECES;
  const upTo = (piece: number, whole: number): number => Math.round((whole * piece) / pieces);
  for (let piece = 0; piece < pieces; piece++) {
    await sleep(request.clock, upTo(piece + 1, ms) - upTo(piece, ms), request.signal);
    const [from, to] = [upTo(piece, length), upTo(piece + 1, length)];
    const thought = reasoning.slice(from, to);
    const said = text.slice(Math.max(from - reasoning.length, 0), Math.max(to - reasoning.length, 0));
    if (thought) request.onReasoning?.(thought);
    if (said) request.onText(said);
  }
}
