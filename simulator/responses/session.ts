import { randomUUID } from "node:crypto";
import type { WebSocket } from "ws";
import { messageOf } from "../../base/error.ts";
import { errorObject, type Served, unknownModel, wireErrorOf } from "../serving.ts";
import type { WireError } from "../wire-response.ts";
import { Generation } from "./generation.ts";
import { type Body, readBody, readSteer, refuse, type UserItem } from "./schema.ts";

interface Steer {
  id?: string;
  previous_response_id: unknown;
  input: unknown;
}

/** One WebSocket to `/v1/responses`. It runs one response at a time. */
export class Session {
  readonly #ws: WebSocket;
  readonly #served: Served;
  #running: Generation | undefined;
  #lastId: string | undefined;
  /** The accepted steers that wait for the running response to end. */
  #queued: (Steer & { input: UserItem[] })[] = [];
  #sequence = 0;

  constructor(ws: WebSocket, served: Served) {
    this.#ws = ws;
    this.#served = served;
    ws.on("error", () => ws.terminate());
    ws.on("close", () => this.#running?.stop());
    ws.on("message", (data) => {
      try {
        this.#receive(JSON.parse(String(data)));
      } catch (thrown) {
        served.rejections.push(messageOf(thrown));
        this.#fail({ status: 400, message: messageOf(thrown) });
      }
    });
  }

  #receive(event: Record<string, unknown>): void {
    this.#served.requests.push(event);
    if (event.type === "response.steer") {
      this.#steer(event);
      return;
    }
    if (event.type !== "response.create") refuse("type: must be response.create or response.steer");
    if ("stream" in event) refuse("stream: is implicit over WebSocket, and must be omitted");
    if (this.#running) refuse("A response is already in progress on this connection");
    this.#start(readBody(event));
  }

  #start(body: Body): void {
    const generation = new Generation(body, {
      send: (event) => this.#send(event),
      cut: () => this.#ws.terminate(),
    });
    const model = this.#served.models.get(body.model);
    if (!model) {
      this.#fail(unknownModel(body.model));
      return;
    }
    this.#running = generation;
    this.#lastId = generation.id;
    generation.begin();
    generation.run(model).then(
      () => this.#ended(generation),
      (thrown) => {
        this.#running = undefined;
        this.#fail(wireErrorOf(thrown));
        this.#failQueued();
      },
    );
  }

  #steer(event: Record<string, unknown>): void {
    const sent = { previous_response_id: event.previous_response_id, input: event.input };
    let input: UserItem[];
    try {
      ({ input } = readSteer(event));
    } catch (thrown) {
      this.#served.rejections.push(messageOf(thrown));
      this.#refuse(sent, "invalid_input", messageOf(thrown));
      return;
    }
    const target = this.#running;
    if (sent.previous_response_id !== this.#lastId) this.#refuse(sent, "response_not_found");
    else if (!target) this.#refuse(sent, "response_already_completed");
    else if (target.body.context_management) this.#refuse(sent, "steering_not_supported");
    else this.#apply(target, { ...sent, input });
  }

  #apply(target: Generation, sent: Steer & { input: UserItem[] }): void {
    const outcome = this.#served.onSteer();
    if (outcome === "refuse") this.#refuse(sent, "steering_not_supported");
    if (outcome === "refuse" || outcome === "ignore") return;
    const id = `steer_${randomUUID()}`;
    this.#queued.push({ ...sent, id });
    this.#send({ type: "response.steer.accepted", steer: { id, previous_response_id: target.id } });
    if (outcome === "cut") this.#ws.terminate();
    if (outcome === "cut" || outcome === "finish") return;
    target.steer();
    if (outcome === "fail") this.#failQueued();
    if (outcome === "pending")
      this.#leavePending([{ type: "mcp_approval_response", approval_request_id: id }]);
    this.#ended(target);
  }

  #ended(generation: Generation): void {
    if (this.#running !== generation) return;
    this.#running = undefined;
    if (this.#queued.length === 0 || this.#ws.readyState !== this.#ws.OPEN) return;
    const { body, output } = generation;
    const required = output.flatMap((item) =>
      item.type === "function_call" && !item.async
        ? { type: "function_call_output", call_id: item.call_id, name: item.name }
        : [],
    );
    if (required.length > 0) {
      this.#leavePending(required);
      return;
    }
    // A served model has no use for reasoning that led to nothing.
    const written = output.length > 1 ? output : [];
    try {
      this.#start({
        ...body,
        input: [...body.input, ...written, ...this.#queued.flatMap(({ input }) => input)],
      });
      this.#queued = [];
    } catch {
      this.#failQueued();
    }
  }

  #leavePending(required_input: readonly object[]): void {
    for (const { input: _, ...steer } of this.#queued.splice(0)) {
      this.#send({
        type: "response.steer.pending",
        steer,
        reason: "waiting_for_required_input",
        required_input,
      });
    }
  }

  #failQueued(): void {
    for (const steer of this.#queued.splice(0)) this.#refuse(steer, "successor_creation_failed");
  }

  #refuse(steer: Steer, code: string, message = "The steer was not applied."): void {
    this.#send({
      type: "response.steer.failed",
      steer,
      error: { type: "invalid_request_error", code, message },
    });
  }

  #fail(failure: WireError): void {
    this.#send({ type: "error", status: failure.status, error: errorObject(failure) });
  }

  #send(event: object): void {
    this.#ws.send(JSON.stringify({ ...event, sequence_number: this.#sequence++ }));
  }
}
