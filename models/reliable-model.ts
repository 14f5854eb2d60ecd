import { z } from "zod";
import type { Model, ModelError, ModelReply, ModelRequest } from "../actors/index.ts";
import { functionSchema, modelSchema, readOptions } from "../base/validation.ts";
import { attempt } from "./shared/attempt.ts";
import { askedWait, LONGEST_BACKOFF_MS } from "./shared/backoff.ts";
import { ConcurrencyLimiter } from "./shared/concurrency-limiter.ts";
import { Failure, type Verdict } from "./shared/failure.ts";
import { withRetries } from "./shared/retries.ts";

/** The options that every built-in model has, and that `reliableModel` takes. */
export interface ReliabilityOptions {
  /**
   * How long to wait for the first chunk, and then for each one. Keep-alives do not count. Default: 300,000.
   * For more than that, also raise the limits beneath it: Node's `fetch` waits five minutes for headers or data, and
   * the `timeout` of OpenAI's and Anthropic's clients is ten minutes.
   */
  idleTimeoutMs?: number;
  /** How many more attempts follow a failure that may pass. Default: a turn waits it out, up to `modelMs`. */
  retries?: number;
  /** The most requests open at once; fewer while the server refuses more. Router calls and thinking ahead each have as many again. Default: 64. */
  concurrency?: number;
}

export const reliabilityFields = {
  idleTimeoutMs: z.number().positive().default(300_000),
  retries: z.int().nonnegative().optional(),
  concurrency: z.int().positive().default(64),
};

/** Gives the values that no error may show. It is asked at each failure. */
type Secrets = () => readonly string[] | Promise<readonly string[]>;

const optionsSchema = z.strictObject({ ...reliabilityFields, secrets: functionSchema.optional() });

/**
 * Gives a model of your own what the built-in ones have: retries, an idle timeout, concurrency limits, checks of its
 * replies, and errors that name their remedy. The model makes one attempt, and throws what its client throws.
 *
 * @example
 * const model = reliableModel({ generate: (request) => callMyProvider(request) }, { retries: 5 });
 */
export function reliableModel(model: Model, options: ReliabilityOptions & { secrets?: Secrets } = {}): Model {
  readOptions("reliableModel", modelSchema, model);
  const { idleTimeoutMs, retries, concurrency } = readOptions("reliableModel", optionsSchema, options);
  const { about } = model;
  const limiters = {
    main: new ConcurrencyLimiter(concurrency),
    router: new ConcurrencyLimiter(concurrency),
    ahead: new ConcurrencyLimiter(concurrency),
  };
  /**
   * Set when the server has refused the only open call, and asked for a wait. Until then, calls that can wait are not
   * sent.
   */
  let closed: { failure: Failure; until: number } | undefined;

  async function send(request: ModelRequest, waits: boolean): Promise<ModelReply> {
    const { purpose, clock } = request;
    const limiter = limiters[purpose === "router" || purpose === "ahead" ? purpose : "main"];
    const leave = await limiter.enter(request);
    const waitMs = waits && closed ? closed.until - clock.now() : 0;
    if (closed && waitMs > 0 && waitMs <= LONGEST_BACKOFF_MS) {
      leave("other");
      throw new Failure(closed.failure.kind, { detail: closed.failure.message, waitMs });
    }
    try {
      const reply = await attempt(model, request, idleTimeoutMs);
      leave("passed");
      return reply;
    } catch (failure) {
      const kind = failure instanceof Failure && failure.kind;
      const outcome = kind === "busy" || kind === "overloaded" ? kind : "other";
      const asked = outcome !== "other" && limiter.isAlone && askedWait(failure as Failure, clock);
      if (asked)
        closed = { failure: failure as Failure, until: clock.now() + Math.min(asked, LONGEST_BACKOFF_MS) };
      leave(outcome);
      throw failure;
    }
  }

  const report = async (failure: Failure, verdict: Verdict): Promise<ModelError> =>
    failure.report(about, (await options.secrets?.()) ?? [], verdict);

  return { ...(about && { about }), generate: (request) => withRetries(request, { retries, send, report }) };
}
