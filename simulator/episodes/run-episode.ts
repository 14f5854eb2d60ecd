import { type Model, type ModelReply, readReply } from "../../actors/model.ts";
import { systemClock, withDeadline } from "../../base/clock.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { Observation } from "./observation.ts";
import type { Episode } from "./record.ts";
import { type EpisodeId, readId, type SimulatorOptions, settingsOf } from "./settings.ts";
import { Simulation } from "./simulation.ts";

/** The options of `runEpisode`. */
export interface EpisodeOptions extends SimulatorOptions, EpisodeId {
  /** The model to score. It runs on the real clock, while virtual time stands still. */
  model: Model;
  /** Real time for one model call, with its retries. Then the episode ends as an `error`. Default: 1 hour. */
  modelMs?: number;
  /** Aborts the model's call, and rejects with its reason. */
  signal?: AbortSignal;
}

/**
 * Plays one episode and scores it. If the model fails, the record has the status `error` and no reward.
 *
 * @example
 * const { reward } = await runEpisode({ model, seed: 1, episode: 0 });
 */
export async function runEpisode(options: EpisodeOptions): Promise<Episode> {
  const { model, modelMs = 3_600_000, signal, seed, episode, ...rest } = options;
  if (typeof model?.generate !== "function")
    throw new SafepointError(
      "invalid_config",
      "runEpisode needs a model, such as openaiModel({ client, model }).",
    );
  const simulation = new Simulation(settingsOf("runEpisode", rest), readId("runEpisode", { seed, episode }));
  try {
    let result = await simulation.start();
    while (!result.done) {
      signal?.throwIfAborted();
      let reply: ModelReply;
      try {
        reply = await ask(model, result.observation, { modelMs, signal });
      } catch (error) {
        signal?.throwIfAborted();
        return simulation.failed(asSafepointError(error, "model_failed"));
      }
      result = await simulation.answer(reply);
    }
    return result.episode;
  } finally {
    await simulation.close();
  }
}

/** It ends on time even if the model heeds no signal. */
async function ask(
  model: Model,
  observation: Observation,
  { modelMs, signal: outer }: { modelMs: number; signal: AbortSignal | undefined },
): Promise<ModelReply> {
  const controller = new AbortController();
  const { signal } = controller;
  const aborted = new Promise<never>((_, reject) =>
    signal.addEventListener("abort", () => reject(signal.reason)),
  );
  const abort = (): void => controller.abort(outer?.reason);
  outer?.addEventListener("abort", abort);
  const onDeadline = (): void =>
    controller.abort(
      new SafepointError("model_timeout", `The model gave no answer within ${modelMs / 1000} s.`),
    );
  let streamed = "";
  try {
    const generating = model.generate({
      ...observation,
      signal,
      clock: systemClock,
      onText() {},
      onReasoning(text) {
        streamed += text;
      },
      onRetry() {
        streamed = "";
      },
    });
    const reply = readReply(
      await withDeadline(Promise.race([generating, aborted]), { ms: modelMs, onDeadline }),
    );
    return streamed && !reply.reasoning ? { ...reply, reasoning: streamed } : reply;
  } finally {
    outer?.removeEventListener("abort", abort);
  }
}
