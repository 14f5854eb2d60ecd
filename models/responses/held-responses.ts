import { isDeepStrictEqual } from "node:util";
import type { Message } from "../../actors/index.ts";
import { Interruption, type ModelRequest } from "../../actors/index.ts";
import type { ResponseAssembler } from "./response-assembler.ts";
import type { ResponsesSocket } from "./socket.ts";

/** The turn that follows a preempt comes within milliseconds, unless a halt or a summary gets in between. */
const HOLD_MS = 1000;

export interface Flight {
  request: ModelRequest;
  socket: ResponsesSocket;
  response: ResponseAssembler;
}

export const isPreempted = ({ signal }: ModelRequest): boolean =>
  signal.reason instanceof Interruption && signal.reason.mode === "preempt";

/** Keeps preempted responses open for a moment, each under the last message of its request. */
export class HeldResponses {
  readonly #held = new Map<Message | undefined, { flight: Flight; cancel(): void }>();

  hold(flight: Flight): void {
    const key = flight.request.messages.at(-1);
    const drop = (): void => this.#release(key)?.socket.close();
    drop();
    flight.response.mute();
    this.#held.set(key, { flight, cancel: flight.request.clock.after(HOLD_MS, drop) });
  }

  /** The response that this request goes on from. One that it replaces in any other way is closed. */
  take(request: ModelRequest): Flight | undefined {
    if (this.#held.size === 0) return undefined;
    const key = request.messages.findLast((message) => this.#held.has(message));
    const flight = key && this.#release(key);
    if (!flight || continues(request, flight)) return flight;
    flight.socket.close();
    return undefined;
  }

  #release(key: Message | undefined): Flight | undefined {
    const held = this.#held.get(key);
    this.#held.delete(key);
    held?.cancel();
    return held?.flight;
  }
}

/** Whether `next` only adds user messages, and the text that was cut off, to the held request. A steered response keeps everything else. */
function continues(next: ModelRequest, { request: first, response: { hasText } }: Flight): boolean {
  const added = next.messages.slice(first.messages.length);
  return (
    isPreempted(first) &&
    next.instructions === first.instructions &&
    next.maxTokens === first.maxTokens &&
    isDeepStrictEqual(next.tools, first.tools) &&
    first.messages.every((message, index) => next.messages[index] === message) &&
    added.every(({ role }) => role !== "tool") &&
    added.filter(({ role }) => role === "assistant").length <= Number(hasText)
  );
}
