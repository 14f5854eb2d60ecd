import { z } from "zod";
import { type Model, ModelError, type ModelReply, type ModelRequest } from "../actors/index.ts";
import { sleep } from "../base/clock.ts";
import { asSafepointError, blameOf, type SafepointError } from "../base/error.ts";
import { modelSchema, readOptions } from "../base/validation.ts";
import { pauseAfter } from "./shared/backoff.ts";
import { tinyRequest } from "./shared/tiny-request.ts";

const LAST_WAITS_MS = 15_000;

const modelsSchema = z.array(modelSchema, "expected a list of models").min(1, "expected at least one model");

/**
 * Tries each model in turn: the next takes a call that the one before cannot serve now. Every call starts with the first.
 * If all are down, a turn starts again with the first every 15 to 45 seconds. An error has the last model's code, and
 * names every cause.
 *
 * @example
 * const model = fallbackModel([anthropicModel({ client, model: "large" }), openaiModel({ client: local, model: "small" })]);
 */
export function fallbackModel(models: readonly Model[]): Model {
  readOptions("fallbackModel", modelsSchema, models);
  const all = [...models];
  const about = all[0]?.about;
  return {
    ...(about && { about }),
    async generate(request) {
      const { clock, deadline, signal, hasFallback } = request;
      for (let rounds = 1; ; rounds++) {
        const errors: SafepointError[] = [];
        const reply = await round(all, request, errors);
        if (reply) return reply;
        const error = joined(errors);
        const waits = error.mayPass && deadline !== undefined && !hasFallback;
        const pause = waits ? pauseAfter(rounds, deadline - clock.now()) : undefined;
        if (pause === undefined) throw error;
        request.onRetry();
        request.onWait?.(error, clock.now() + pause);
        await sleep(clock, pause, signal);
      }
    },
  };
}

/** Tries each model once. It resolves to nothing if none can serve the call, and adds their errors to `errors`. */
async function round(
  models: readonly Model[],
  request: ModelRequest,
  errors: SafepointError[],
): Promise<ModelReply | undefined> {
  const { clock, deadline } = request;
  for (const [index, model] of models.entries()) {
    if (index > 0) request.onRetry();
    request.onUsage?.({ model: model.about?.name });
    // The last waits only for a while, since the first may be back sooner.
    const terms =
      index < models.length - 1
        ? { hasFallback: true }
        : { deadline: deadline && Math.min(deadline, clock.now() + LAST_WAITS_MS) };
    try {
      return await model.generate({ ...request, ...terms });
    } catch (thrown) {
      request.signal.throwIfAborted();
      const error = asSafepointError(thrown, "model_failed");
      errors.push(error);
      if (await isAboutRequest(error, { model, request, isLast: index === models.length - 1 }))
        throw joined(errors, false);
    }
  }
  return undefined;
}

/**
 * Whether the request itself is at fault. The runtime repairs such a request. Passing it to the next model would
 * leave the first refusing every later one.
 */
async function isAboutRequest(
  error: SafepointError,
  { model, request, isLast }: { model: Model; request: ModelRequest; isLast: boolean },
): Promise<boolean> {
  const blame = blameOf(error);
  if (error.code === "model_overflow" || blame === "content") return true;
  if (error.code !== "model_rejected" || blame) return false;
  // A model that has been retired, or an account that is shut, gives a 400 too.
  return (
    isLast ||
    model.generate(tinyRequest(request)).then(
      () => true,
      () => false,
    )
  );
}

/** The last model's error, with the causes of those before it. */
function joined(
  errors: readonly SafepointError[],
  mayPass = errors.some((error) => (error as Partial<ModelError>).mayPass),
): ModelError {
  const last = errors.at(-1) as SafepointError;
  const earlier = errors.slice(0, -1).map(({ message }) => message);
  const message =
    earlier.length > 0 ? `${last.message} It was the fallback, after: ${earlier.join(" ")}` : last.message;
  return new ModelError(last.code, message, { blames: blameOf(last), mayPass, cause: last });
}
