import type { ModelReply, ModelRequest } from "../../actors/index.ts";
import { Failure } from "../shared/failure.ts";
import { asText, type JsonObject } from "../shared/json.ts";
import { type Flight, HeldResponses, isPreempted } from "./held-responses.ts";
import { inputOf } from "./input.ts";
import type { Settings } from "./options.ts";
import type { RequestBody } from "./request-body.ts";
import { ResponseAssembler } from "./response-assembler.ts";
import { SocketPool } from "./socket-pool.ts";

/**
 * Runs turns over WebSockets, and steers one that is preempted.
 *
 * A steer lives only on its connection, and a fresh request names no earlier response. So whatever became
 * of a steer, closing its socket and sending the whole transcript shows the model the event exactly once.
 */
export class Steering {
  readonly #settings: Settings;
  readonly #sockets: SocketPool;
  readonly #held = new HeldResponses();

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#sockets = new SocketPool(settings.client);
  }

  /** Starts a response. Resolves to nothing if no socket opens. Rejects with a `Failure`, or with the signal's reason. */
  async create(body: RequestBody, request: ModelRequest): Promise<ModelReply | undefined> {
    const { signal } = request;
    const socket = await this.#sockets.take(request);
    if (!socket) return undefined;
    const flight = { request, socket, response: new ResponseAssembler(request) };
    let held = false;
    // Hold the response within the abort handler, so that the next turn finds it however soon it starts.
    const hold = (): void => {
      const { id, ended, hasCalls } = flight.response;
      held = isPreempted(request) && id !== "" && !ended && !hasCalls;
      if (held) this.#held.hold(flight);
    };
    signal.addEventListener("abort", hold);
    try {
      signal.throwIfAborted();
      socket.send({ ...body, type: "response.create" });
      return await this.#finish(flight);
    } catch (thrown) {
      if (!held) socket.close();
      throw thrown;
    } finally {
      signal.removeEventListener("abort", hold);
    }
  }

  /** Steers the held response that this turn goes on from. Resolves to nothing if a fresh request is needed. */
  async steer(request: ModelRequest): Promise<ModelReply | undefined> {
    const held = this.#held.take(request);
    if (!held) return undefined;
    const { socket, response: first } = held;
    const { signal, clock } = request;
    let successor: ResponseAssembler | undefined;
    try {
      const input = this.#newInput(held.request, request);
      if (input.length === 0 || input.some(({ role }) => role !== "user"))
        throw unapplied("it is not user input");
      socket.send({ type: "response.steer", previous_response_id: first.id, input });
      const deadline = { clock, ms: this.#settings.steerTimeoutMs };
      await socket.read({ signal, deadline }, (event) => isCommitted(event, first));
      successor = first.successor(request, request.messages.length - held.request.messages.length);
      return await this.#finish({ request, socket, response: successor });
    } catch (thrown) {
      socket.close();
      if (signal.aborted || !(thrown instanceof Failure)) throw thrown;
      if (successor) request.onRetry();
      return undefined;
    }
  }

  /** The input that the server lacks. It already has the reasoning and the text that were cut off. */
  #newInput(first: ModelRequest, { messages, resume }: ModelRequest): JsonObject[] {
    const known = first.messages.length;
    const told = messages.filter(
      (message, index) => index < known || (message.role !== "assistant" && !resume?.notes.includes(message)),
    );
    return inputOf(told, this.#settings).slice(inputOf(first.messages, this.#settings).length);
  }

  async #finish({ request, socket, response }: Flight): Promise<ModelReply> {
    await socket.read({ signal: request.signal }, (event) => {
      request.onChunk?.();
      return response.add(event);
    });
    const reply = response.finish(this.#settings.origin);
    this.#sockets.giveBack(socket);
    return reply;
  }
}

const unapplied = (why: string): Failure =>
  new Failure("cut", { detail: `the steer was not applied: ${why}` });

/** Reads the rest of a steered response, up to the creation of its successor. */
function isCommitted(event: JsonObject, first: ResponseAssembler): boolean {
  const type = asText(event.type);
  if (type === "response.steer.failed" || type === "response.steer.pending") throw unapplied(type);
  if (type === "response.created") return true;
  first.add(event);
  // The interrupted response's calls must never run, but a successor would assume that they do.
  if (first.hasCalls) throw unapplied("the model made a call before it had read the input");
  return false;
}
