import type { Model, ModelReply, ModelRequest } from "../../actors/index.ts";
import { faultInReply } from "../../base/reply-faults.ts";
import { Failure } from "./failure.ts";
import { IdleTimer } from "./idle-timer.ts";
import { thrownFailure } from "./server-errors.ts";
import { TaggedReasoning } from "./tagged-reasoning.ts";

/** The headers, a first chunk and its count of the input come before the model has written anything. */
const OPENING_SIGNS = 3;

/**
 * One try at a call, which ends when the model goes silent, whether or not it heeds its signal.
 * It rejects with a `Failure`, or with the reason of the request's signal.
 */
export function attempt(model: Model, request: ModelRequest, idleTimeoutMs: number): Promise<ModelReply> {
  return new Promise((resolve, reject) => {
    request.signal.throwIfAborted();
    // The model gets a signal of its own, also because openai 6 never removes its listener.
    const controller = new AbortController();
    const { signal } = controller;
    const cleanUp = (): void => {
      idle.stop();
      request.signal.removeEventListener("abort", abort);
    };
    const fail = (reason: unknown): void => {
      cleanUp();
      if (reason instanceof Failure) reason.wasPaid = signs > OPENING_SIGNS;
      controller.abort(reason);
      reject(reason);
    };
    const abort = (): void => fail(request.signal.reason);
    const idle = new IdleTimer(request.clock, () =>
      fail(new Failure("silent", { detail: `nothing came for ${idleTimeoutMs} ms` })),
    );
    let signs = 0;
    const touch = (): void => {
      signs++;
      idle.touch();
    };
    /** Counts as a sign of life, and does nothing once this attempt has failed. */
    const live =
      <Value>(pass: (value: Value) => void) =>
      (value: Value): void => {
        touch();
        if (!signal.aborted) pass(value);
      };
    let text = new TaggedReasoning(request);

    const generate = async (): Promise<void> => {
      const given = await model.generate({
        ...request,
        signal,
        onText: live((piece) => {
          signs += OPENING_SIGNS;
          text.write(piece);
        }),
        onReasoning: live((piece) => request.onReasoning?.(piece)),
        onUsage: live((usage) => request.onUsage?.(usage)),
        onChunk: touch,
        onRetry: live<void>(() => {
          text = new TaggedReasoning(request);
          request.onRetry();
        }),
      });
      if (signal.aborted) return;
      text.end();
      const reply = TaggedReasoning.split(given);
      if (reply.usage) request.onUsage?.(reply.usage);
      // Thinking ahead needs no answer.
      const fault = request.purpose !== "ahead" && faultInReply(reply, request.tools);
      if (fault)
        throw fault === "empty" ? new Failure(fault) : new Failure("badCall", { detail: "it came as text" });
      cleanUp();
      resolve(reply);
    };
    request.signal.addEventListener("abort", abort);
    idle.start(idleTimeoutMs);
    generate().catch((thrown) => fail(thrownFailure(thrown)));
  });
}
