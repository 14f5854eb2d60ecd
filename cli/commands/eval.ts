import type { Model } from "../../actors/model.ts";
import { messageOf } from "../../base/error.ts";
import { type Choice, choose, isModelNamed } from "../../models/env/choice.ts";
import { connect } from "../../models/env/connect.ts";
import { evalEpisodes } from "../eval/episodes.ts";
import { type Comparison, SUITES, type Suite, settingsFor } from "../eval/settings.ts";
import { CommandError, type ExitCode } from "../failure.ts";
import type { Printer } from "../view/printer.ts";

interface EvalFlags {
  model?: string;
  episodes?: number;
  seed?: number;
  start?: number;
  maxTokens?: number;
  out?: string;
  compare?: Comparison;
  suite?: Suite;
  scenarios?: string;
  concurrency?: number;
  router?: boolean;
  data?: string;
}

export async function evaluate(flags: EvalFlags, printer: Printer): Promise<ExitCode> {
  const { episodes = 60, seed = 1, start = 0, concurrency = 4, maxTokens, out } = flags;
  const choice = chosenModel(flags.model?.trim() || undefined);
  if (flags.router) {
    const { evalRouter } = await import("../eval/router.ts");
    const sample = { data: flags.data, seed: flags.seed, limit: flags.episodes };
    return evalRouter(
      { model: bounded(await connect(choice), maxTokens), out, concurrency, ...sample },
      printer,
    );
  }
  const settings = (await settingsFor(flags.compare, choice)).map((setting) => ({
    ...setting,
    model: bounded(setting.model, maxTokens),
  }));
  const scenarios =
    flags.scenarios === undefined
      ? SUITES[flags.suite ?? "all"]
      : await (await import("../eval/scenarios.ts")).loadScenarios(flags.scenarios);
  return evalEpisodes(
    { model: choice.model, settings, scenarios, episodes, seed, start, concurrency, out },
    printer,
  );
}

function bounded(model: Model, most: number | undefined): Model {
  if (most === undefined) return model;
  return {
    ...model,
    generate: (request) =>
      model.generate({ ...request, maxTokens: Math.min(most, request.maxTokens ?? most) }),
  };
}

function chosenModel(name: string | undefined): Choice {
  try {
    return choose(name);
  } catch (error) {
    const flag = name || isModelNamed() ? "" : " Or name the model with --model.";
    throw new CommandError("usage", messageOf(error) + flag);
  }
}
